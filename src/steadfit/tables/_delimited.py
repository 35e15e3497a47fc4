"""CSV, TSV and their kin, plain or gzipped."""

import codecs
import csv
import gzip
import re
import tempfile
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from bs4 import UnicodeDammit

from steadfit._core.errors import DataWarning, InputError
from steadfit._core.types import Ints
from steadfit.tables import _options
from steadfit.tables._columns import convert_columns, narrowed
from steadfit.tables._layout import HEAD_ROWS, TAIL_ROWS, Layout, Row, column_names, find_layout
from steadfit.tables._numbers import LARGEST_EXACT_INTEGER, evident_decimal, is_missing, is_number
from steadfit.tables._options import ReadOptions
from steadfit.tables._sql import connect, file_literal, literal

# Tried in order, after any byte-order mark. The last accepts every byte.
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
# On a tie the earlier wins, because commas also occur inside numbers.
_SEPARATORS = "\t;|,"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_SAMPLE_CHARACTERS = 2**21
# DuckDB skips empty lines, but they count as rows. NULs are removed first, so this is free.
_EMPTY_LINE = "\0"
# DuckDB silently drops all that follows an unclosed quote, so the copy ends in a line to look for.
_LAST_LINE = "\0\0\0"
# Room for notes that hold more separators than the table has columns.
_SPARE_COLUMNS = 6
# Up to this many cells, typing columns in Python is quicker than planning a query for them.
_FEW_CELLS = 20_000
_FEW_ROWS = 500
# The time to plan a query grows with the square of its columns.
_COLUMNS_PER_QUERY = 64


def read_delimited(path: Path, options: ReadOptions) -> tuple[dict[str, np.ndarray], Ints]:
    """The typed columns, and each row's number in the file."""
    with connect(may_read_files=True) as connection:
        cells = load_cells(connection, _whole_text(path, options), options, is_held=True)
        table = find_table(cells, options)
        names, rows = table.names, cells.row_numbers()

        quick: dict[int, np.ndarray] = {}
        marks: set[str] = set()
        if len(rows) > _FEW_ROWS and len(rows) * len(names) > _FEW_CELLS:
            quick, marks = cells.plain_numbers(table.plain_marks), table.marks_seen
        rest = [position for position in names if position not in quick]
        converted = convert_columns(
            {names[position]: text for position, text in zip(rest, cells.texts(rest), strict=True)},
            rows,
            decimal=options.decimal,
            separator=cells.separator,
            marks_elsewhere=marks,
        )
    return {n: quick[p] if p in quick else converted[n] for p, n in names.items()}, rows


@dataclass(frozen=True)
class TextTable:
    """Where the table lies among the cells, and the decimal marks that its first rows suggest."""

    cells: "Cells"
    layout: Layout
    names: dict[int, str]
    plain_marks: dict[int, str]
    marks_seen: set[str]


def find_table(cells: "Cells", options: ReadOptions) -> TextTable:
    last = cells.last_filled_row()
    head = cells.rows(0, min(last, (options.header_row or 0) + HEAD_ROWS))
    tail = cells.rows(max(0, last - TAIL_ROWS), last)
    layout = find_layout(head, tail, last, options.header_row)
    cells.keep_data(layout)
    names = column_names(layout.header, cells.have_values(layout.header))
    marks = _plain_marks(head[layout.start :], names, options, cells.separator)
    return TextTable(cells, layout, names, *marks)


def _plain_marks(
    sample: list[Row], names: dict[int, str], options: ReadOptions, separator: str
) -> tuple[dict[int, str], set[str]]:
    """The decimal mark of each column that starts as numbers ("" if unknown), and those seen."""
    evident = {}
    for position in names:
        cells = [row[position] for row in sample if position < len(row)]
        if all(is_missing(cell) or is_number(cell) for cell in cells):
            evident[position] = evident_decimal(cells)
    seen = set(filter(None, evident.values()))
    usual = "." if seen == {"."} or (separator == "," and not seen) else ""
    return {position: options.decimal or mark or usual for position, mark in evident.items()}, seen


@dataclass
class Cells:
    """The file's cells as text in columns c0, c1, ... of a DuckDB table, NULL past a row's end."""

    connection: duckdb.DuckDBPyConnection
    width: int
    separator: str
    is_data: str = "true"

    def last_filled_row(self) -> int:
        [(last,)] = self._fetch(f"SELECT max(rowid) FROM cells WHERE {self._is_filled()}")
        if last is None:
            raise InputError("it is empty. Export the table again.")
        return last + 1

    def rows(self, start: int, stop: int) -> list[Row]:
        found = self._fetch(f"SELECT * FROM cells WHERE rowid >= {start} AND rowid < {stop}")
        return [
            [cell.replace(_EMPTY_LINE, "").strip() for cell in row if cell is not None]
            for row in found
        ]

    def keep_data(self, layout: Layout) -> None:
        """Keep to the data rows from now on, and check their lengths."""
        span = f"rowid >= {layout.start} AND rowid < {layout.stop}"
        last_named = max((p for p, name in enumerate(layout.header) if name), default=0)
        beyond = self._is_filled(len(layout.header))
        [(n_rows, first_long, first_short, n_short)] = self._fetch(
            "SELECT count(*), min(number) FILTER (is_long), min(number) FILTER (is_short), "
            "count(*) FILTER (is_short) FROM ("
            f"SELECT rowid + 1 AS number, c{last_named} IS NULL AS is_short, {beyond} AS is_long "
            f"FROM cells WHERE {span} AND {self._is_filled()})"
        )
        if first_long:
            raise _long_row_error(first_long, self.separator)
        if n_short:
            others = f" ({n_short:,} such rows in all)" if n_short > 1 else ""
            warnings.warn(
                f"Row {first_short} has fewer cells than the header{others}. The last columns are "
                "taken as missing there; check that the file is complete.",
                DataWarning,
                stacklevel=2,
            )
        if n_rows < layout.stop - layout.start:
            self.connection.execute(f"DELETE FROM cells WHERE NOT ({self._is_filled()})")
        self.is_data = span

    def row_numbers(self) -> Ints:
        [numbers] = self._select(["rowid + 1"])
        return numbers.astype(np.intp)

    def have_values(self, header: Row) -> list[bool]:
        """Whether each column has a name or any value."""
        unnamed = [position for position, name in enumerate(header) if not name]
        found = self._select([f"coalesce(bool_or(trim(c{p}) <> ''), false)" for p in unnamed])
        empty = {position for position, [used] in zip(unnamed, found, strict=True) if not used}
        return [position not in empty for position in range(len(header))]

    def plain_numbers(self, marks: dict[int, str]) -> dict[int, np.ndarray]:
        """Those of the columns that hold nothing but ordinary numbers and usual missing cells."""
        numbers = {}
        casts = [_cast(f"c{position}", mark) for position, mark in marks.items()]
        for position, values in zip(marks, self._select(casts), strict=True):
            if not np.ma.is_masked(values):
                values = np.asarray(values)
                huge = values[np.abs(values) >= LARGEST_EXACT_INTEGER]
                if huge.size == 0 or (values != np.trunc(values))[~np.isnan(values)].any():
                    numbers[position] = narrowed(values)
        return numbers

    def texts(self, positions: list[int]) -> list[np.ndarray]:
        return self._select([f"replace(coalesce(c{p}, ''), chr(0), '')" for p in positions])

    def _select(self, expressions: list[str]) -> list[np.ndarray]:
        columns: list[np.ndarray] = []
        for start in range(0, len(expressions), _COLUMNS_PER_QUERY):
            batch = expressions[start : start + _COLUMNS_PER_QUERY]
            listed = ", ".join(f"{sql} AS v{number}" for number, sql in enumerate(batch))
            query = f"SELECT {listed} FROM cells WHERE {self.is_data}"
            columns += self.connection.execute(query).fetchnumpy().values()
        return columns

    def _fetch(self, query: str) -> list[tuple]:
        return self.connection.execute(query).fetchall()

    def _is_filled(self, start: int = 0) -> str:
        """SQL for whether any cell from column `start` on holds more than white space."""
        joined = ", ".join(f"c{position}" for position in range(start, self.width))
        filled = rf"regexp_matches(concat({joined}), '[^\s\x00\xa0]')"
        return f"CASE WHEN c{start} IS NULL THEN false WHEN c{start} >= '!' AND c{start} < '~' " + (
            f"THEN true ELSE {filled} END"
        )


def _cast(column: str, mark: str) -> str:
    """SQL for a cell's number: NaN if missing, NULL if it needs a closer look."""
    # DuckDB would also accept 1_000, and would drop the zeros of an id such as 007.
    odd = (
        f"contains({column}, '_') OR ({column} >= '00' AND {column} < '0:') "
        f"OR ({column} < '!' AND ltrim({column}) >= '00' AND ltrim({column}) < '0:')"
    )
    if mark != ".":
        odd += f" OR contains({column}, '.')"
    number = f"replace({column}, ',', '.')" if mark == "," else column
    return (
        f"CASE WHEN {column} IS NULL OR {column} IN ('', '.', 'NA') THEN 'nan'::DOUBLE "
        f"WHEN {odd} THEN NULL ELSE TRY_CAST({number} AS DOUBLE) END"
    )


def load_cells(
    connection: duckdb.DuckDBPyConnection,
    blocks: Iterator[str],
    options: ReadOptions,
    *,
    is_held: bool,
) -> Cells:
    """The cells of a text. Every block but the first must start with a whole run of line ends.

    `is_held` says that the table will be held in memory whole, which limits its size.
    """
    text = next(blocks)
    _refuse_other_content(text[:4096])
    text = _tidied(text)
    separator = options.separator
    # A spreadsheet obeys this line and hides it, so it is not counted as a row.
    if declared := _SEPARATOR_LINE.match(text):
        separator = separator or declared[1]
        text = text[declared.end() :]
    sample = text[:_SAMPLE_CHARACTERS].split("\n")[: (options.header_row or 0) + HEAD_ROWS]
    separator = separator or _detect_separator(sample[options.header_row or 0 :] or sample)
    width = max(_row_lengths(sample, separator), default=1)
    _options.check_size(text.count("\n") if is_held else 0, width)
    width += _SPARE_COLUMNS
    if not is_held:
        # Past this DuckDB moves cells to disk. It needs some memory for each column.
        connection.execute(f"SET memory_limit = '{max(500, width)}MB'")
    if text.startswith("\n"):
        text = _EMPTY_LINE + text
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width))
    is_parallel = True
    with tempfile.TemporaryDirectory(prefix="steadfit-") as folder:
        copy = Path(folder, "table.csv")
        with copy.open("w", encoding="utf-8", errors="replace", newline="") as stream:
            for block in chain([text], map(_tidied, blocks)):
                # DuckDB cannot pad short rows in parallel if a quoted cell might span lines.
                is_parallel = is_parallel and '"' not in block
                block = _for_duckdb(block, separator)
                stream.writelines(block[at : at + 2**22] for at in range(0, len(block), 2**22))
            stream.write(f"\n{_LAST_LINE}\n")
        line_limit = min(_options.MAX_ROW_BYTES, copy.stat().st_size + 1024)
        del text, block
        try:
            connection.execute(
                f"CREATE TABLE cells AS SELECT * FROM read_csv({file_literal(copy)}, "
                f"columns = {{{columns}}}, delim = {literal(separator)}, auto_detect = false, "
                "header = false, quote = '\"', escape = '\"', new_line = '\\n', "
                "null_padding = true, nullstr = chr(0) || chr(0), "
                f"max_line_size = {line_limit}, buffer_size = {2 * line_limit}, "
                f"parallel = {is_parallel})"
            )
        except (duckdb.InvalidInputException, duckdb.NotImplementedException) as error:
            raise _syntax_error(str(error), separator) from error
    [(n_rows, is_whole)] = connection.execute(
        f"SELECT count(*), bool_or(c0 = repeat(chr(0), {len(_LAST_LINE)})) FROM cells"
    ).fetchall()
    if not is_whole:
        raise InputError(f"a quote near row {max(n_rows, 1)} is never closed. Close or remove it.")
    return Cells(connection, width, separator)


def _for_duckdb(text: str, separator: str) -> str:
    # DuckDB allows only one space before an opening quote.
    if separator != " " and '"' in text and '  "' in text:
        text = re.sub(f'(?<=[{re.escape(separator)}\n])  +"', '"', text)
    return re.sub("\n(?=\n)", "\n" + _EMPTY_LINE, text)


@contextmanager
def unpacked(path: Path) -> Iterator[Any]:
    """The file as a binary stream, unzipped if need be."""
    with path.open("rb") as raw:
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw


def _whole_text(path: Path, options: ReadOptions) -> Iterator[str]:
    yield _decoded(_contents(path), options.encoding)


def _contents(path: Path) -> bytes:
    limit = _options.MAX_TEXT_BYTES
    too_large = InputError(
        f"it holds more than {limit / 2**30:g} GiB of text, which is the limit. "
        "Save it as Parquet, or export only the columns that you need."
    )
    if path.stat().st_size > limit:
        raise too_large
    with unpacked(path) as stream:
        pieces: list[bytes] = []
        size = 0
        # A plain file comes in one piece, which saves a copy.
        while piece := stream.read(2**24 if pieces else max(2**24, path.stat().st_size)):
            pieces.append(piece)
            size += len(piece)
            if size > limit:
                raise too_large
    return b"".join(pieces)


def _decoded(contents: bytes, encoding: str | None) -> str:
    # The decoder logs a complaint when there is nothing but a byte-order mark to decode.
    if contents in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""
    with decoding(encoding):
        if encoding:
            return contents.decode(encoding)
        return UnicodeDammit(contents, user_encodings=ENCODINGS).unicode_markup or ""


@contextmanager
def decoding(encoding: str | None) -> Iterator[None]:
    try:
        yield
    except LookupError as error:
        raise InputError(
            f"--encoding {encoding} is not known. Use a name such as utf-8, cp1252 or shift-jis."
        ) from error
    except UnicodeError as error:
        raise InputError(f"its text cannot be decoded ({error}). Give the right --encoding.") from (
            error
        )


def _refuse_other_content(start: str) -> None:
    if len(re.findall("[\0-\x08\x0e-\x19]", start)) > max(2, len(start) // 20):
        raise InputError(
            "it does not look like text. Save it as CSV, Parquet, Stata, SPSS or Excel; "
            "if it is text, give --encoding (utf-16-le, for example)."
        )
    if re.match(r'\s*(<\?xml|<!doctype|<html|<table|\{\s*"|\[\s*\{)', start, re.IGNORECASE):
        raise InputError("it is a web page, XML or JSON, not a table. Save the table as CSV.")


def _tidied(text: str) -> str:
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\0", "")
    if "\r" in text:
        text = re.sub("\r\r\n|\r\n|\r", "\n", text)
    return unicodedata.normalize("NFC", text)


def _row_lengths(lines: list[str], separator: str) -> list[int]:
    lengths: list[int] = []
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    for _ in lines:
        try:
            lengths += [len(row) for row in islice(rows, 1) if "".join(row).strip()]
        except csv.Error:
            continue  # A cell too long for this reader; DuckDB will read it.
    return lengths or [line.count(separator) + 1 for line in lines[:1]]


def _detect_separator(lines: list[str]) -> str:
    """The separator that splits most rows into one same number of cells."""

    def agreement(separator: str) -> int:
        lengths = _row_lengths(lines, separator)
        split = Counter(length for length in lengths if length > 1)
        return max(split.values()) if 3 * split.total() > len(lengths) else 0

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else ","


def _long_row_error(row: int | str, separator: str) -> InputError:
    return InputError(
        f"row {row} has more cells than the header. Put quotes around any cell that holds "
        f"{separator!r}, or give the right --separator or --header-row."
    )


def _syntax_error(report: str, separator: str) -> InputError:
    found = re.search(r"Line: (\d+)", report)
    row = found[1] if found else "?"
    if "Expected Number of Columns" in report:
        return _long_row_error(row, separator)
    if "Maximum line size" in report or "Parallel CSV Reader" in report:
        return InputError(
            f"a row is longer than {_options.MAX_ROW_BYTES // 2**20} MiB, which is the limit. "
            "Look for a quote that is never closed."
        )
    return InputError(
        f"row {row} has a quote that is not closed where its cell ends. Close it, write a quote "
        'inside a cell as "", or give the right --separator.'
    )
