"""A table as the bytes of a file, in the format that the file's name asks for."""

import gzip
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit.tables._export import csv_text
from steadfit.tables._numbers import LARGEST_EXACT_INTEGER


def writer_for(path: Path) -> Callable[[pd.DataFrame], bytes]:
    name = path.name.lower()
    if name.endswith(".parquet"):
        return _parquet
    if name.endswith(".csv.gz"):
        return lambda frame: gzip.compress(_csv(frame), compresslevel=6, mtime=0)
    if name.endswith(".csv") or name == "stdout" or path.is_fifo() or path.is_char_device():
        return _csv
    raise InputError(
        f"Cannot tell the format of {path}. End its name in .csv, .csv.gz or .parquet."
    )


def with_columns(
    frame: pd.DataFrame, added: Mapping[str, np.ndarray]
) -> tuple[pd.DataFrame, list[str]]:
    """The frame, then `added` under names that it lacks in any letter case; and those names."""
    taken = {name.casefold() for name in frame.columns}
    named = {}
    for wanted, values in added.items():
        name, copy = wanted, 1
        while name.casefold() in taken:
            copy += 1
            name = f"{wanted}_{copy}"
        taken.add(name.casefold())
        named[name] = values
    return pd.concat([frame.reset_index(drop=True), pd.DataFrame(named)], axis=1), list(named)


def _csv(frame: pd.DataFrame) -> bytes:
    # Gaps made floats of whole numbers, and an id should not come back as 17.0.
    whole = {name: "Int64" for name, column in frame.items() if _is_whole_with_gaps(column)}
    return csv_text(frame.astype(whole)).encode("utf-8", "replace")


def _is_whole_with_gaps(column: pd.Series) -> bool:
    if column.dtype.kind != "f" or not column.hasnans:
        return False
    values = column.dropna().to_numpy()
    return bool(((np.abs(values) <= LARGEST_EXACT_INTEGER) & (values == np.trunc(values))).all())


def _parquet(frame: pd.DataFrame) -> bytes:
    import duckdb

    from steadfit.tables._sql import connect, literal

    if len({name.lower() for name in frame.columns}) < frame.shape[1]:
        raise InputError(
            "Two column names differ only in letter case, and Parquet output cannot keep both. "
            "Rename one, or write a .csv file."
        )
    try:
        with tempfile.TemporaryDirectory() as folder, connect(may_read_files=True) as connection:
            draft = Path(folder, "table.parquet")
            connection.execute(f"SET pandas_analyze_sample = {len(frame)}")
            connection.register("data", frame)
            connection.execute(f"COPY data TO {literal(str(draft))} (FORMAT parquet)")
            return draft.read_bytes()
    except (duckdb.Error, OSError) as error:
        raise InputError(
            f"Cannot write Parquet ({str(error).splitlines()[0]}). Write a .csv file instead."
        ) from error
