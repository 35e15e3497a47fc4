"""Rows by class, or by class and group."""

import numpy as np

from steadfit._core.types import Ints


def cell_codes(codes: Ints, groups: Ints | None) -> Ints:
    """Number the non-empty cells of class × group, or the classes when there are no groups."""
    keys = codes[:, None] if groups is None else np.column_stack([codes, groups])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def members_of(cells: Ints) -> list[Ints]:
    """The rows of each cell that has any."""
    order = np.argsort(cells, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
