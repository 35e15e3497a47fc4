"""A trained proxy and its codebook. Prediction needs NumPy only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.rules._proxy._network import (
    Array,
    Arrays,
    pad_lines,
    proxy_coefficients,
    trim_lines,
    with_intercept,
)

_BLOCK_ROWS = 192


def _blocks(features: Floats) -> Iterator[tuple[slice, Array]]:
    """Designs of one fixed shape, so that a row is rounded alike in every batch."""
    for start in range(0, len(features), _BLOCK_ROWS):
        rows = slice(start, min(start + _BLOCK_ROWS, len(features)))
        block = np.zeros((_BLOCK_ROWS, features.shape[1]))
        block[: rows.stop - start] = features[rows]
        yield rows, with_intercept(block)


def _average(networks: Sequence[Arrays], encoding: Arrays, design: Array) -> Array:
    total = sum(proxy_coefficients(np, network, encoding, design) for network in networks)
    return total / len(networks)


def _nearest(codebook: Array, design: Array, values: Array) -> Ints:
    gaps = design @ codebook.T
    gaps -= values[:, None]
    return np.abs(gaps, out=gaps).argmin(axis=1)


def proxy_values(networks: Sequence[Arrays], encoding: Arrays, features: Floats) -> Floats:
    """x·ŵ(x), averaged over the networks."""
    values = np.empty(len(features))
    for rows, design in _blocks(features):
        block = (design * _average(networks, encoding, design)).sum(axis=1)
        values[rows] = block[: rows.stop - rows.start]
    return values


def nearest_lines(lines: Floats, features: Floats, values: Floats) -> Ints:
    """For each row, the line whose prediction is nearest its value."""
    codebook = pad_lines(lines)
    routes = np.empty(len(features), np.intp)
    padded = np.zeros(_BLOCK_ROWS, np.float32)
    for rows, design in _blocks(features):
        size = rows.stop - rows.start
        padded[:size] = values[rows]
        routes[rows] = _nearest(codebook, design, padded)[:size]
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
        for rows, design in _blocks(features):
            block = _average(self.networks, self.encoding, design)
            coefficients[rows] = trim_lines(block[: rows.stop - rows.start], features.shape[1])
        return coefficients

    def route(self, features: Floats) -> Ints:
        if len(self.lines) == 1:
            return np.zeros(len(features), np.intp)
        values = proxy_values(self.networks, self.encoding, features)
        return nearest_lines(self.lines, features, values)

    def state(self) -> dict[str, Any]:
        return {"lines": self.lines, "networks": self.networks, "encoding": self.encoding}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["lines"], list(state["networks"]), state["encoding"])
