"""Both tables as counts: training rows by signal bin and outcome cell, new rows by signal bin."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.types import Floats
from steadfit.shift._continuous._repeats import Repeats
from steadfit.shift._continuous._signal import Signal

_CELLS = 64
_MAX_BINS = 40
_ROWS_PER_BIN = 25
_NEW_ROWS_PER_BIN = 8


@dataclass(frozen=True, eq=False)
class Tally:
    counts: Floats
    """Training rows: a row for each signal bin, and a column for each outcome cell."""
    sums: Floats
    """Their outcomes less the training mean, summed."""
    squares: Floats
    """The same, squared and summed."""
    new_counts: Floats
    ranks: Floats
    """Each cell's mean rank, between 0 and 1."""
    grid: Floats
    """Each cell's median outcome."""
    inflation: float
    new_inflation: float


def tally_rows(outcome: Floats, ranks: Floats, signal: Signal, repeats: Repeats) -> Tally:
    """Tied outcomes share a rank and so a cell. No cell or bin is empty of training rows."""
    cells = np.unique(np.searchsorted(_cuts(_CELLS), ranks), return_inverse=True)[1]
    wanted = min(
        len(outcome) / repeats.inflation / _ROWS_PER_BIN,
        len(signal.new) / repeats.new_inflation / _NEW_ROWS_PER_BIN,
    )
    cuts = _cuts(int(np.clip(wanted, 3, _MAX_BINS)))
    edges = np.unique(np.quantile(signal.old, cuts, method="lower"))
    edges = edges[edges < signal.old.max()]
    shape = (len(edges) + 1, int(cells.max()) + 1)
    places = np.searchsorted(edges, signal.old) * shape[1] + cells
    centred = outcome - outcome.mean()
    counts, sums, squares = (
        np.bincount(places, centred**power, shape[0] * shape[1]).reshape(shape).astype(float)
        for power in range(3)
    )
    new_counts = np.bincount(np.searchsorted(edges, signal.new), minlength=shape[0])
    sizes = np.bincount(cells)
    return Tally(
        counts=counts,
        sums=sums,
        squares=squares,
        new_counts=new_counts.astype(float),
        ranks=np.bincount(cells, ranks) / sizes,
        grid=np.sort(outcome)[np.cumsum(sizes) - (sizes + 1) // 2],
        inflation=repeats.inflation,
        new_inflation=repeats.new_inflation,
    )


def _cuts(n_parts: int) -> Floats:
    """Inner quantiles, closer together in the tails, where outcomes are far apart."""
    even = np.arange(1, n_parts) / n_parts
    return np.asarray(0.4 * even + 0.6 * np.sin(np.pi * even / 2) ** 2)
