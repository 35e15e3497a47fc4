"""A trained proxy and its codebook. Prediction needs NumPy only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.rules._proxy._folded import FoldedProxy
from steadfit.rules._proxy._network import (
    Array,
    Arrays,
    pad_lines,
    trim_lines,
    with_intercept,
)

_BLOCK_ROWS = 192
# Far above single precision's rounding of a standardised prediction.
_CLOSE_CALL = 3e-5


def _blocks(features: Floats) -> Iterator[tuple[slice, Array]]:
    """Designs of one fixed shape, small enough to stay in the cache."""
    for start in range(0, len(features), _BLOCK_ROWS):
        rows = slice(start, min(start + _BLOCK_ROWS, len(features)))
        block = np.zeros((_BLOCK_ROWS, features.shape[1]))
        block[: rows.stop - start] = features[rows]
        yield rows, with_intercept(block)


def _gap_matrix(lines: Floats, dtype: type) -> Array:
    """Multiplies (x, value) to give each line's prediction minus the value."""
    return np.vstack([pad_lines(lines).T, np.full(len(lines), -1)]).astype(dtype, order="C")


def _gaps(gap_matrix: Array, design: Array, values: Array) -> Array:
    gaps = np.column_stack([design, values]) @ gap_matrix
    return np.abs(gaps, out=gaps)


def proxy_values(networks: Sequence[Arrays], encoding: Arrays, features: Floats) -> Floats:
    """x·ŵ(x), averaged over the networks."""
    values, proxy = np.empty(len(features)), FoldedProxy(networks, encoding, np.float32)
    for rows, design in _blocks(features):
        block = (design * proxy(design)).sum(axis=1)
        values[rows] = block[: rows.stop - rows.start]
    return values


def nearest_lines(lines: Floats, features: Floats, values: Floats) -> Ints:
    """For each row, the line whose prediction is nearest its value."""
    codebook = _gap_matrix(lines, np.float32)
    routes = np.empty(len(features), np.intp)
    padded = np.zeros(_BLOCK_ROWS, np.float32)
    for rows, design in _blocks(features):
        size = rows.stop - rows.start
        padded[:size] = values[rows]
        routes[rows] = _gaps(codebook, design, padded).argmin(axis=1)[:size]
    return routes


@dataclass(frozen=True, eq=False)
class ProxyRules:
    """Sends x to z = argmin_j (x·ŵ(x) − x·w̃_j)², where ŵ is the average of the networks."""

    lines: Floats
    networks: list[Arrays]
    encoding: Arrays

    def coefficients(self, features: Floats) -> Floats:
        """ŵ(x) for each row: its slopes, then its intercept."""
        coefficients = np.empty((len(features), self.lines.shape[1]))
        proxy = FoldedProxy(self.networks, self.encoding, np.float64)
        for rows, design in _blocks(features):
            block = proxy(design.astype(np.float64))
            coefficients[rows] = trim_lines(block[: rows.stop - rows.start], features.shape[1])
        return coefficients

    def route(self, features: Floats) -> Ints:
        """Single precision is twice as fast, but BLAS rounds a row by its place in the block.

        So close calls are settled in double precision, and no route depends on the batch.
        """
        if len(self.lines) == 1:
            return np.zeros(len(features), np.intp)
        routes, margins = self._route(features, np.float32)
        close = margins < _CLOSE_CALL
        if close.any():
            routes[close], _ = self._route(features[close], np.float64)
        return routes

    def _route(self, features: Floats, dtype: type) -> tuple[Ints, Floats]:
        """Each row's nearest line, and its lead over the next relative to the prediction's size."""
        codebook, each_row = _gap_matrix(self.lines, dtype), np.arange(_BLOCK_ROWS)
        proxy = FoldedProxy(self.networks, self.encoding, dtype)
        routes, margins = np.empty(len(features), np.intp), np.empty(len(features))
        for rows, block in _blocks(features):
            design, size = block.astype(dtype, copy=False), rows.stop - rows.start
            values = (design * proxy(design)).sum(axis=1)
            gaps = _gaps(codebook, design, values)
            nearest = gaps.argmin(axis=1)
            smallest = gaps[each_row, nearest]
            gaps[each_row, nearest] = np.inf
            leads = (gaps.min(axis=1) - smallest) / np.maximum(1, np.abs(values))
            routes[rows], margins[rows] = nearest[:size], leads[:size]
        return routes, margins

    def state(self) -> dict[str, Any]:
        return {"lines": self.lines, "networks": self.networks, "encoding": self.encoding}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["lines"], list(state["networks"]), state["encoding"])
