"""The mean outcome of the new rows at hand, rather than of the population that they came from."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from steadfit._core.types import Floats
from steadfit.shift._continuous._tally import Tally


def mean_given_weights(tally: Tally, weights: Floats) -> tuple[Floats, Floats]:
    """For each row of cell weights, the new mean less the old, and its variance.

    A new row's outcome is distributed as those of the weighted training rows in its signal bin.
    The variance is that of the new rows around their bins' means, plus the error in those means.
    """
    mass = weights @ tally.counts.T
    means = weights @ tally.sums.T / mass

    def scatter(by: Floats) -> Floats:
        squares, sums, counts = (by @ part.T for part in (tally.squares, tally.sums, tally.counts))
        return np.asarray(np.maximum(squares - 2 * means * sums + means**2 * counts, 0))

    n_new = tally.new_counts.sum()
    shares = tally.new_counts / n_new
    of_new_rows = tally.new_inflation * (scatter(weights) / mass) @ shares / n_new
    of_means = tally.inflation * (scatter(weights**2) / mass**2) @ shares**2
    return means @ shares, of_new_rows + of_means


def mixture_interval(means: Floats, variances: Floats, level: float) -> Floats:
    """The central interval of an equal mixture of normals."""
    scale = float(np.sqrt(means.var() + variances.mean()))
    if scale == 0:
        return np.full(2, means.mean())
    centres = (means - means.mean()) / scale
    spreads = np.maximum(np.sqrt(variances) / scale, 1e-9)
    reach = float(np.max(np.abs(centres) + 10 * spreads))

    def excess(point: float, share: float) -> float:
        return float(ndtr((point - centres) / spreads).mean()) - share

    ends = [brentq(excess, -reach, reach, args=(0.5 + side * level / 2,)) for side in (-1, 1)]
    return np.asarray(means.mean() + scale * np.array(ends))
