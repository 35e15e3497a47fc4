"""Finds the rows of a fit in the user's table, which may be a larger or reordered one."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit._core.types import Ints
from steadfit.tables._design import OUTSIDE_FILTER
from steadfit.tables._dropped import RowRecord


def record_rows(frame: pd.DataFrame, kept: Ints, n_given: int, package: str) -> RowRecord:
    """The record of a fit that was given `n_given` rows and used `kept` of `frame`."""
    unused = np.setdiff1d(np.arange(len(frame)), kept)
    if not len(unused):
        return RowRecord(kept)
    if len(kept) == n_given:
        return RowRecord(kept, {OUTSIDE_FILTER: unused})
    return RowRecord(kept, {f"not used by {package}": unused})


def locate(
    frame: pd.DataFrame,
    used: pd.DataFrame,
    positions: Ints,
    n_given: int,
    *,
    has_labels: bool,
    formula: str = "",
) -> Ints:
    """Where the rows `used` lie in `frame`. They had `positions` in a table of `n_given` rows.

    A placement counts only if the columns that both tables have agree under it.
    """
    shared = [name for name in used.columns if name in frame.columns]
    wanted, offered = _fingerprints(used[shared]), _fingerprints(frame[shared])

    def placements() -> Iterator[Ints]:
        if len(frame) == n_given and (not has_labels or frame.index[positions].equals(used.index)):
            yield positions
        if has_labels and (shared or frame.index.is_unique):
            yield _match(wanted ^ _label_prints(used.index), offered ^ _label_prints(frame.index))
        if shared:
            yield _match(wanted, offered)

    for rows in placements():
        if (rows >= 0).all() and np.array_equal(offered[rows], wanted):
            return rows
    # A column outside the model may well have been edited since the fit.
    modelled = [name for name in shared if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", formula)]
    if len(frame) == n_given and 0 < len(modelled) < len(shared):
        return locate(frame, used[modelled], positions, n_given, has_labels=has_labels)
    changed = [name for name in shared if not used[name].dropna().isin(frame[name]).all()]
    cause = f"`{changed[0]}` has other values" if changed else "some of its rows are not there"
    raise InputError(
        f"`data` is not the table that the model was fitted on: {cause}. "
        "Pass that table unchanged, or leave out `data`."
    )


def _fingerprints(table: pd.DataFrame) -> np.ndarray:
    """One hash a row, blind to whether a number is stored as an integer or a float."""
    prints = np.zeros(len(table), dtype=np.uint64)
    for _, column in table.items():
        values = column.astype(float) if column.dtype.kind in "biuf" else column.astype(str)
        hashes = pd.util.hash_array(values.to_numpy()) * column.notna().to_numpy()
        prints = prints * np.uint64(1_000_003) + hashes
    return prints


def _label_prints(index: pd.Index) -> np.ndarray:
    return np.asarray(pd.util.hash_pandas_object(index)) * np.uint64(31)


def _match(wanted: np.ndarray, offered: np.ndarray) -> Ints:
    """The place of each wanted key, or −1. Repeated keys pair off in order."""

    def numbered(keys: np.ndarray) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([keys, pd.Series(keys).groupby(keys).cumcount()])

    return np.asarray(numbered(offered).get_indexer(numbered(wanted)))
