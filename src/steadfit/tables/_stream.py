"""A large Parquet file in batches of rows, typed as if it had been read whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd

from steadfit._core.errors import InputError
from steadfit.tables._frames import FILE_ROW, FOLDER, as_frame
from steadfit.tables._numbers import LARGEST_EXACT_INTEGER
from steadfit.tables._options import MAX_COLUMNS
from steadfit.tables._read import file_format
from steadfit.tables._sql import connect, identifier, parquet_source
from steadfit.tables._typed_files import PANDAS_INDEX

BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Batches:
    """Frames indexed by record number. Each iteration reads the file again."""

    path: Path
    selection: str
    n_rows: int
    rows_per_batch: int

    def __iter__(self) -> Iterator[pd.DataFrame]:
        vectors = max(1, self.rows_per_batch // duckdb.__standard_vector_size__)
        start = 1
        with _opened(self.path) as connection:
            connection.execute(f"SELECT {self.selection} FROM {parquet_source(self.path)}")
            while len(frame := connection.fetch_df_chunk(vectors)):
                frame.index = pd.RangeIndex(start, start + len(frame), name=FILE_ROW)
                start += len(frame)
                frame = as_frame(frame)
                frame.attrs[FOLDER] = str(self.path.parent)
                yield frame


def batches_of(path: Path) -> Batches | None:
    """None unless the file is Parquet and larger than one batch."""
    try:
        if file_format(path) != "Parquet":
            return None
    except OSError:
        return None  # The reader of whole files explains what is wrong.
    with _opened(path) as connection:
        table = connection.sql(f"FROM {parquet_source(path)}")
        [(n_rows,)] = table.count("*").fetchall()
        width = len(table.columns)
        if n_rows * width <= BATCH_CELLS or width > MAX_COLUMNS:
            return None
        return Batches(path, _selection(table), n_rows, BATCH_CELLS // width)


def _selection(table: duckdb.DuckDBPyRelation) -> str:
    """SQL for the columns. A gap anywhere in whole numbers or Booleans retypes every batch."""
    columns = []
    for name, kind in zip(table.columns, table.types, strict=True):
        if name == PANDAS_INDEX:
            continue
        column = identifier(name)
        if kind.id == "boolean" or kind.id.endswith(("int", "integer")):
            [(has_gaps, largest)] = table.aggregate(
                f"count({column}) < count(*), coalesce(max(abs({column}::HUGEINT)), 0)"
            ).fetchall()
            if has_gaps:
                plain = "VARCHAR" if largest > LARGEST_EXACT_INTEGER else "DOUBLE"
                column = f"{column}::{plain} AS {column}"
        columns.append(column)
    return ", ".join(columns)


@contextmanager
def _opened(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with connect(may_read_files=True) as connection:
            # Other threads would read ahead, and hold their rows until it is their turn.
            connection.execute("SET threads = 1; SET enable_external_file_cache = false")
            yield connection
    except duckdb.Error as error:
        raise InputError(
            f"Cannot read {path}: it is not a whole Parquet file "
            f"({str(error).splitlines()[0]}). Export it again."
        ) from error
