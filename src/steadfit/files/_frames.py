"""The user's frame in plain pandas types, and its columns as a model needs them."""

import datetime
import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit._core.messages import first_few, shortened
from steadfit._core.types import Floats, Ints, Mask
from steadfit.files._numbers import (
    LARGEST_EXACT_INTEGER,
    ambiguous_cell,
    evident_decimal,
    is_missing,
    is_whole,
    parse_number,
)

FILE_ROW = "row in file"
POSITION = "position from 0"
# The key in `frame.attrs` of the columns that held Stata's missing values .a to .z.
LETTERED = "steadfit_lettered"
# The key in `frame.attrs` of the folder at which relative paths in its cells start.
FOLDER = "steadfit.folder"
_NAMES_LISTED = 12


class NestedValueError(InputError, TypeError):
    """A cell holds a list or the like. scikit-learn expects a TypeError for that."""


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame with text names and NumPy columns (or categories, or dates).

    Takes a pandas or polars frame or a dict of columns. The index and row order are kept, the
    input is never changed, and columns that are already plain are not copied.
    """
    source = _to_pandas(data)
    names = [str(name) for name in source.columns]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"More than one column is named `{repeated[0]}`. Rename all but one.")
    frame = source.copy(deep=False)
    frame.columns = names
    for position, dtype in enumerate(source.dtypes):
        if not isinstance(dtype, np.dtype) or dtype.kind == "O":
            frame.isetitem(position, _plain(source.iloc[:, position]))
    return frame


def file_rows(frame: pd.DataFrame) -> Ints | None:
    """Each row's number in the user's file, or None if the frame did not come from a file."""
    return frame.index.to_numpy(dtype=np.intp) if frame.index.name == FILE_ROW else None


def first_row(index: pd.Index, marked: Mask) -> str:
    """The first marked row, as a message names it."""
    return row_name(index, int(np.argmax(marked)))


def row_name(index: pd.Index, position: int) -> str:
    label = index[position]
    if index.name == POSITION:
        return f"the row at position {label} (from 0)"
    return f"row {label} of the file" if index.name == FILE_ROW else f"the row labelled {label}"


def column_named(frame: pd.DataFrame, name: str) -> str:
    """The frame's spelling of `name`. Letter case may differ if only one column fits."""
    if name not in frame.columns and len(alike := columns_like(frame, name)) == 1:
        return alike[0]
    require_columns(frame, [name])
    return name


def columns_like(frame: pd.DataFrame, name: str) -> list[str]:
    """Every column of that name, in any letter case."""
    return [column for column in frame.columns if folded_name(str(column)) == folded_name(name)]


def require_columns(frame: pd.DataFrame, names: Iterable[str]) -> None:
    """Raise an InputError, with the nearest name, for the first of `names` that is no column."""
    for name in names:
        if name in frame.columns:
            continue
        known = [str(column) for column in frame.columns]
        if len(known) == 1 and frame.index.name == FILE_ROW and name in known[0]:
            raise InputError(
                f"There is no column `{name}`: the file was read as the one column "
                f"`{shortened(known[0])}`. Give --separator, such as --separator space."
            )
        by_folded = {folded_name(column): column for column in reversed(known)}
        nearest = difflib.get_close_matches(folded_name(name), by_folded, n=1)
        if nearest:
            raise InputError(
                f"There is no column `{name}`. Did you mean `{by_folded[nearest[0]]}`?"
            )
        listed = first_few([f"`{shortened(column)}`" for column in known], _NAMES_LISTED)
        raise InputError(f"There is no column `{name}`. The columns are {listed}.")


def typed_column(frame: pd.DataFrame, name: str, declaration: str | None = None) -> pd.Series:
    """The column for a model: text that is really numbers becomes float, other text stays.

    Numbers with a stray word or mark are an error. Ids that floats would merge stay text.
    `declaration` is how the user can say that the values are categories, if not by `C(name)`.
    """
    require_columns(frame, [name])
    column = _plain(frame[name])
    if column.dtype != object:
        return column
    codes, cells = distinct_cells(column, name)
    numbers = _parsed(cells, name)
    if None in numbers:
        counts = np.bincount(codes + 1, minlength=len(cells) + 1)[1:]
        is_word = np.array([number is None for number in numbers])
        is_value = ~np.isnan(np.array(numbers, dtype=float))
        # A mark for missing values may fill most rows, but it has few spellings, or no letters.
        words = "".join(compress(cells, is_word))
        are_marks = is_value.sum() > is_word.sum() or (
            is_value.any() and not re.search(r"\w", words)
        )
        if are_marks or counts[is_value].sum() > counts[is_word].sum():
            declare = declaration or f"write `C({name})`"
            cure = f"Fix or empty that cell, or {declare} if these are categories."
            raise _word_error(frame, name, codes, cells, numbers, cure)
        return column
    if _are_ids(cells):
        absent = np.array([*map(is_missing, cells), True])[codes]
        return column.mask(absent)
    return pd.Series(_spread(numbers, codes), index=frame.index, name=name)


def numeric_column(frame: pd.DataFrame, name: str) -> Floats:
    """The column as floats, with NaN where it is missing. Text is an error."""
    require_columns(frame, [name])
    column = _plain(frame[name])
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind in "biuf":
        return column.astype(np.float64).to_numpy()
    codes, cells = distinct_cells(column, name)
    numbers = _parsed(cells, name)
    if None in numbers:
        cure = "Fix or empty that cell, or choose a column of numbers."
        raise _word_error(frame, name, codes, cells, numbers, cure)
    return _spread(numbers, codes)


def distinct_cells(column: pd.Series, name: str) -> tuple[Ints, list[str]]:
    """Codes into the distinct cells as text, in order of first appearance; -1 where missing."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise NestedValueError(
            f"Column `{name}` holds lists or other nested values, but the argument must be a "
            "table of strings and numbers. Give each value its own column."
        ) from error
    return codes, [_label(cell) for cell in distinct]


def durations(cells: Iterable[Any]) -> np.ndarray:
    """Python's durations as NumPy's. A time of day is the time since midnight."""
    spans = [str(c.replace(tzinfo=None)) if isinstance(c, datetime.time) else c for c in cells]
    return pd.to_timedelta(spans).to_numpy()


def as_shown(column: pd.Series) -> pd.Series:
    """Floats of under 64 bits as the decimals that they print as, so that 0.2 equals 0.2."""
    if column.dtype.kind != "f" or column.dtype.itemsize >= 8:
        return column
    distinct, codes = np.unique(column.to_numpy(), return_inverse=True)
    shown = np.where(distinct == np.trunc(distinct), distinct, distinct.astype(str).astype(float))
    return pd.Series(shown[codes], index=column.index, name=column.name)


def folded_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _to_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        try:
            # pandas would turn whole numbers with gaps into floats, and merge large ids.
            as_given = {
                name: np.fromiter(cells, dtype=object) if isinstance(cells, list) else cells
                for name, cells in data.items()
            }
            return pd.DataFrame(as_given, copy=False)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The columns do not form a table ({error}). Give each one value per row."
            ) from error

    import narwhals as nw

    table = nw.from_native(data, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    if not isinstance(table, nw.DataFrame):
        raise InputError(
            "The data must be a pandas or polars frame or a dict of columns, "
            f"not {type(data).__name__}."
        )
    # Column by column, because polars' own conversion makes floats of large ids with gaps.
    columns: dict[str, Any] = {}
    for name, dtype in table.schema.items():
        column = table[name]
        if isinstance(dtype, nw.Enum):
            columns[name] = pd.Categorical(column.to_list(), dtype.categories, ordered=True)
        elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
            moments = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
            columns[name] = pd.to_datetime(moments, utc=True).tz_convert(dtype.time_zone)
        elif dtype in (nw.Int128, nw.UInt128) or (dtype.is_integer() and column.null_count()):
            columns[name] = pd.Series(column.to_list(), dtype=object)
        elif dtype.is_integer() or dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration):
            columns[name] = column.to_numpy()
        else:
            columns[name] = pd.Series(column.to_list(), dtype=object)
    return pd.DataFrame(columns, copy=False)


def _plain(column: pd.Series) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype | pd.DatetimeTZDtype):
        return column
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return column
    if isinstance(dtype, pd.SparseDtype):
        return _plain(column.sparse.to_dense())
    absent = column.isna().to_numpy()
    if dtype.kind == "f":
        values = column.to_numpy(dtype=dtype.numpy_dtype, na_value=np.nan)
    elif isinstance(dtype, pd.ArrowDtype) and (dtype.kind in "mM" or "dictionary" in dtype.name):
        converted = column.array.__arrow_array__().to_pandas(date_as_object=False)
        return converted.set_axis(column.index).rename(column.name)
    elif dtype.kind in "biu" and not absent.any():
        values = column.to_numpy(dtype=dtype.numpy_dtype)
    else:
        values = _plain_objects(column.astype(object).to_numpy(), absent)
    return pd.Series(values, index=column.index, name=column.name, dtype=values.dtype, copy=False)


def _plain_objects(values: np.ndarray, absent: np.ndarray) -> np.ndarray:
    has_gaps = absent.any()
    present = values[~absent] if has_gaps else values
    kind = pd.api.types.infer_dtype(present)
    if has_gaps:
        values = np.where(absent, np.nan, values)
    if kind in {"time", "timedelta"}:
        return durations(values)
    if kind == "decimal":
        return _plain_decimals(values, absent)
    if kind == "boolean" and not has_gaps:
        return values.astype(bool)
    if kind == "integer":
        largest = max(int(present.max()), -int(present.min()))
        if not has_gaps and largest < 2**63:
            return values.astype(np.int64)
        if largest > LARGEST_EXACT_INTEGER:
            # As floats, neighbouring ids would merge.
            return np.where(absent, values, values.astype(str).astype(object))
    if kind in {"boolean", "integer", "floating", "mixed-integer-float", "empty"}:
        return values.astype(np.float64)
    return values


def _plain_decimals(values: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """Floats, unless they would merge ids."""
    floats, distinct = values.astype(np.float64), set(values[~absent])
    are_small = not (np.isfinite(floats) & (np.abs(floats) >= LARGEST_EXACT_INTEGER)).any()
    if are_small and len(np.unique(floats[~absent])) == len(distinct):
        return floats
    exact = values.copy()
    if all(value.is_finite() and value == int(value) for value in distinct):
        exact[~absent] = [int(value) for value in values[~absent]]
        return _plain_objects(exact, absent)
    exact[~absent] = [str(value) for value in values[~absent]]
    return exact


def _label(cell: object) -> str:
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell).strip()


def _parsed(cells: list[str], name: str) -> list[float | None]:
    """Each cell's number, NaN if it spells a missing value, and None if it is a word."""
    decimal = evident_decimal(cells)
    numbers = [np.nan if is_missing(cell) else parse_number(cell, decimal or ".") for cell in cells]
    if decimal is None and None not in numbers and (cell := ambiguous_cell(cells, ",")):
        raise InputError(
            f"Column `{name}` holds the text {cell!r}, whose comma may mark decimals or "
            "thousands. Convert the column to numbers first."
        )
    return numbers


def _are_ids(cells: list[str]) -> bool:
    present = {cell for cell in cells if not is_missing(cell)}
    if not all(map(is_whole, present)):
        return False
    values = {int(cell) for cell in present}
    return len(values) < len(present) or any(abs(v) > LARGEST_EXACT_INTEGER for v in values)


def _spread(numbers: list[float | None], codes: Ints) -> Floats:
    return np.array([*numbers, np.nan], dtype=np.float64)[codes]


def _word_error(
    frame: pd.DataFrame,
    name: str,
    codes: Ints,
    cells: list[str],
    numbers: list[float | None],
    cure: str,
) -> InputError:
    is_word = np.array([*(number is None for number in numbers), False])[codes]
    row, word = first_row(frame.index, is_word), shortened(cells[codes[np.argmax(is_word)]])
    others = f" ({is_word.sum():,} such cells in all)" if is_word.sum() > 1 else ""
    return InputError(f"Column `{name}` has {word!r}, not a number, in {row}{others}. {cure}")
