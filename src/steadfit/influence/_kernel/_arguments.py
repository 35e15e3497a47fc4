"""Checks on what the public functions are given."""

import math
from numbers import Integral, Real
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from steadfit._core.errors import InputError
from steadfit.influence._kernel._terms import Column

Direction: TypeAlias = Literal["decrease", "increase"]


def as_column(values: ArrayLike, name: str, n_rows: int | None = None) -> Column:
    """A contiguous float32 or float64 vector, copied only if it is not one already."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Drop those rows first.")
    try:
        column = np.asarray(values)
        if column.dtype.kind not in "biufO":
            raise TypeError(f"its type is {column.dtype}")
        if column.dtype not in (np.float32, np.float64):
            column = column.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers, none missing ({error}).") from error
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise InputError(f"{name} must be a single column; its shape is {column.shape}.")
    if n_rows is not None and column.size != n_rows:
        raise InputError(
            f"x has {n_rows:,} rows but {name} has {column.size:,}. Give one value per row."
        )
    return np.ascontiguousarray(column)


def require_finite(column: Column, name: str) -> None:
    finite = np.isfinite(column)
    if not finite.all():
        row = int(finite.argmin())
        raise InputError(
            f"{name} is {column[row]} at position {row}. Drop missing and infinite values first."
        )


def as_size(k: int, name: str, n_rows: int) -> int:
    if isinstance(k, bool) or not isinstance(k, Integral):
        raise InputError(f"{name} must be a whole number of rows; got {k!r}.")
    if n_rows < 2:
        raise InputError(f"At least 2 rows are needed, so that one can be removed; got {n_rows}.")
    if k < 1:
        raise InputError(f"{name} must be at least 1; got {k}.")
    return int(k)


def as_sign(direction: str) -> float:
    """The factor on w for which the largest ratio moves the estimate in this direction."""
    if direction not in ("decrease", "increase"):
        raise InputError(f'direction must be "decrease" or "increase"; got {direction!r}.')
    return 1.0 if direction == "decrease" else -1.0


def as_real(value: float, name: str, *, minimum: float = -math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number; got {value!r}.")
    if value < minimum:
        raise InputError(f"{name} must be at least {minimum:g}; got {value!r}.")
    return float(value)
