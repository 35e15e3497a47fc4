"""Sums and differences by group: NumPy on small inputs, and fused loops on large ones."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from steadfit._core.types import Floats, Ints

ROWS_WORTH_COMPILING = 400_000


def sum_by_group(values: Floats, weights: Floats, codes: Ints, n_groups: int) -> Floats:
    if len(values) < ROWS_WORTH_COMPILING:
        return np.bincount(codes, weights * values, n_groups).astype(float, copy=False)
    sums = np.zeros(n_groups)
    _loop(_add)(sums, values, weights, codes)
    return sums


def subtract_by_group(values: Floats, amounts: Floats, codes: Ints) -> None:
    """Take its group's amount from each value, in place."""
    if len(values) < ROWS_WORTH_COMPILING:
        values -= amounts[codes]
    else:
        _loop(_subtract)(values, amounts, codes)


@cache
def _loop(function: Callable[..., Any]) -> Callable[..., Any]:
    from steadfit._core.jit import compiled

    return compiled()(function)


def _add(sums: Floats, values: Floats, weights: Floats, codes: Ints) -> None:
    for row in range(len(codes)):
        sums[codes[row]] += weights[row] * values[row]


def _subtract(values: Floats, amounts: Floats, codes: Ints) -> None:
    for row in range(len(codes)):
        values[row] -= amounts[codes[row]]
