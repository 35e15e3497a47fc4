"""The file of rows to label: writing it, and matching its labels back to the new rows."""

import re

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit._core.messages import counted_rows, warn
from steadfit._core.types import Ints
from steadfit.files._frames import (
    column_named,
    columns_like,
    first_row,
    folded_name,
    numeric_column,
)

ROW = "steadfit_row"
# A spreadsheet may round what it saves. Another row's values differ by more than this many
# standard deviations.
_ROUNDING = 0.25
_CORRECTED_SHARE = 0.2


def rows_to_label(
    new: pd.DataFrame, rows: Ints, target: str, labels: pd.Series | None = None
) -> pd.DataFrame:
    """The rows with their numbers from 1, and an empty outcome in place of any that they had.

    Rows that have `labels` come first, so that one file holds them all.
    """
    if labels is not None:
        rows = np.r_[np.flatnonzero(labels.notna() & ~np.isin(np.arange(len(new)), rows)), rows]
    table = new.iloc[rows].drop(columns=columns_like(new, target) + columns_like(new, ROW))
    table[target] = None if labels is None else labels.iloc[rows]
    table.insert(0, ROW, rows + 1)
    return table


def holds_labels(table: pd.DataFrame, target: str) -> bool:
    return bool(table[columns_like(table, target)].notna().any(axis=None))


def labels_for(new: pd.DataFrame, labelled: pd.DataFrame, target: str) -> pd.Series:
    """A cell for each new row, missing where the file has no label for it."""
    try:
        name = column_named(labelled, target)
    except InputError as error:
        raise InputError(f"--labels needs the outcomes. {error}") from error
    own = {folded_name(column): column for column in new.columns}
    others = labelled.drop(columns=name)
    others = others.rename(columns=lambda c: c if c in new else own.get(folded_name(c), c))
    places = _places(new, others)
    if (repeated := pd.Index(places).duplicated()).any():
        raise InputError(
            f"--labels has one new row twice, the second time in "
            f"{first_row(labelled.index, repeated)}. Keep one label for each."
        )
    _require_same_rows(new, others, places)
    if len(labelled) < len(new) and (n_skipped := int(labelled[name].isna().sum())):
        warn(
            f"{counted_rows(n_skipped)} of --labels went without a label. If rows were skipped "
            "because they were hard to label, the estimate is biased."
        )
    return labelled[name].set_axis(places).reindex(range(len(new))).set_axis(new.index)


def _is_row_number(name: str) -> bool:
    return re.sub(r"[\W_]+", "_", folded_name(name)) == ROW


def _places(new: pd.DataFrame, labelled: pd.DataFrame) -> Ints:
    """By the row's number, by a column that tells the new rows apart, or else by position."""
    if numbered := [name for name in labelled.columns if _is_row_number(name)]:
        numbers = numeric_column(labelled, numbered[0])
        if (strays := ~np.isin(numbers, np.arange(1, len(new) + 1))).any():
            raise InputError(
                f"In {first_row(labelled.index, strays)} of --labels, `{ROW}` is not one of the "
                f"{len(new):,} new rows. Give the new file that the rows were drawn from."
            )
        return numbers.astype(np.intp) - 1
    keys = [name for name in labelled.columns if name in new and new[name].is_unique]
    for key in keys:
        if ((places := pd.Index(new[key]).get_indexer(labelled[key])) >= 0).all():
            return places
    if len(labelled) == len(new):
        return np.arange(len(new))
    raise InputError(
        f"Cannot tell which new rows --labels holds. Keep the column `{ROW}` that --to-label "
        "wrote, or give an id that the new file has too, or a line for every new row."
    )


def _require_same_rows(new: pd.DataFrame, labelled: pd.DataFrame, places: Ints) -> None:
    """Labels on the wrong rows would raise no other error. A few corrected cells may pass."""
    for name in labelled.columns.intersection(new.columns).difference([ROW]):
        ours, theirs = new[name].iloc[places], labelled[name]
        if ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf":
            room = _ROUNDING * new[name].std() if new[name].nunique() > 1 else np.inf
            differs = np.abs(ours.to_numpy(float) - theirs.to_numpy(float)) > room
        else:
            # A value that the new file lacks was respelled, and says nothing of the row.
            is_other = ours.to_numpy(object) != theirs.to_numpy(object)
            differs = is_other & theirs.isin(new[name].dropna()).to_numpy()
        if differs.mean() > _CORRECTED_SHARE:
            raise InputError(
                f"The rows of --labels are not those of the new file: `{name}` differs, first in "
                f"{first_row(labelled.index, differs)}. Give the new file that they were drawn "
                "from, in the same order."
            )
