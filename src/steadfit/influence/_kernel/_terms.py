"""Each row's w and c, stored or computed on demand."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steadfit._core.types import Floats, Ints

Column: TypeAlias = NDArray[np.floating[Any]]

# Below this many rows NumPy finishes sooner than Numba can be imported.
SCREEN_FROM = 400_000


def is_large(n_rows: int) -> bool:
    """Whether this many rows go to the compiled passes."""
    return n_rows >= SCREEN_FROM


class Terms(NamedTuple):
    """A source of w and c. The fields are the leading arguments of the compiled passes.

    With `slope` None, `first` and `second` are w and c. Otherwise they are x and y, and
    w = sign · weight · x(y − slope · x) and c = weight · x², which spares two arrays of n.
    """

    first: Column
    second: Column
    weights: Column | None = None
    slope: float | None = None
    sign: float = 1.0

    @property
    def n_rows(self) -> int:
        return self.first.size

    def view(self, rows: slice) -> "Terms":
        """A run of rows for a compiled pass."""
        weights = None if self.weights is None else _read_only(self.weights[rows])
        first, second = _read_only(self.first[rows]), _read_only(self.second[rows])
        return Terms(first, second, weights, self.slope, self.sign)

    def take(self, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """w and c at these rows, equal bit for bit to what the compiled passes compute."""
        first = self.first[rows].astype(np.float64, copy=False)
        second = self.second[rows].astype(np.float64, copy=False)
        if self.slope is None:
            return first, second
        weighted = first if self.weights is None else first * self.weights[rows]
        w = self.slope * first
        np.subtract(second, w, out=w)
        w *= weighted
        w *= self.sign
        return w, weighted * first


def _read_only(view: Column) -> Column:
    # Numba compiles again for each mix of writable and read-only arguments.
    view.flags.writeable = False
    return view
