"""Both tables as counts, the posterior of the log weights, and the new mean that weights imply.

The priors are Gaussian processes on the outcome's rank.
The new rows' count in signal bin b has the mean (m / n) Σ_k N_bk w_k, for m new rows, n training
rows and training counts N by outcome cell k. Its square root is nearly normal, with a variance
that counts the noise of both tables. Each prior gets a Laplace approximation, and the priors are
averaged by marginal likelihood.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, softmax

from steadfit._core.types import Floats
from steadfit.shift._continuous._signal import Signal
from steadfit.shift._repeats import Repeats

_CELLS = 64
_MAX_BINS = 40
_ROWS_PER_BIN = 25
_NEW_ROWS_PER_BIN = 8

_LENGTHS = (0.12, 0.25, 0.5, 1.0, 2.0)
_AMPLITUDES = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
_PILOT = (0.5, 1.0)
_LEVEL_SPREAD = 3.0
_ANSCOMBE = 3 / 8
_MAX_STEPS = 200
_MAX_LOG_WEIGHT = 50.0
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Binned:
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


def bin_rows(outcome: Floats, ranks: Floats, signal: Signal, repeats: Repeats) -> Binned:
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
    return Binned(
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


def mean_given_weights(binned: Binned, weights: Floats) -> tuple[Floats, Floats]:
    """For each row of cell weights, the new mean less the old, and its variance.

    This is the mean of the new rows at hand, not of the population that they came from.
    A new row's outcome is distributed as those of the weighted training rows in its signal bin.
    The variance is that of the new rows around their bins' means, plus the error in those means.
    """
    mass = weights @ binned.counts.T
    means = weights @ binned.sums.T / mass

    def scatter(by: Floats) -> Floats:
        squares, sums, counts = (
            by @ part.T for part in (binned.squares, binned.sums, binned.counts)
        )
        return np.asarray(np.maximum(squares - 2 * means * sums + means**2 * counts, 0))

    n_new = binned.new_counts.sum()
    shares = binned.new_counts / n_new
    of_new_rows = binned.new_inflation * (scatter(weights) / mass) @ shares / n_new
    of_means = binned.inflation * (scatter(weights**2) / mass**2) @ shares**2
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


@dataclass(frozen=True, eq=False)
class LaplaceFit:
    """The log weights are `mode + spread @ z`, for standard normal z."""

    mode: Floats
    spread: Floats
    log_evidence: float
    converged: bool


@dataclass(frozen=True, eq=False)
class Posterior:
    """One fit for each prior, their probabilities given a change, and the chance of a change."""

    fits: list[LaplaceFit]
    probabilities: Floats
    chance_of_change: float

    @property
    def converged(self) -> bool:
        return bool(self.probabilities @ [fit.converged for fit in self.fits] > 0.9)

    @property
    def log_weights(self) -> Floats:
        modes = np.array([fit.mode for fit in self.fits])
        return np.asarray(self.chance_of_change * self.probabilities @ modes)

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Log weights given some change: a shift too small to detect is still plausible."""
        sizes = rng.multinomial(size, self.probabilities)
        draws = [
            fit.mode + rng.normal(size=(count, fit.spread.shape[1])) @ fit.spread.T
            for fit, count in zip(self.fits, sizes, strict=True)
        ]
        return rng.permutation(np.vstack(draws))


def fit_posterior(binned: Binned) -> Posterior:
    # Heavy weights make the training rows noisier. A pilot fixes that noise for all the priors,
    # so that their evidence can be compared.
    flat = np.zeros(len(binned.ranks))
    pilot = _laplace(binned, _prior_root(binned.ranks, *_PILOT), _noise(binned, flat))
    noise = _noise(binned, pilot.mode)
    fits = [
        _laplace(binned, _prior_root(binned.ranks, length, amplitude), noise)
        for length, amplitude in product(_LENGTHS, _AMPLITUDES)
    ]
    unchanged = _laplace(binned, _prior_root(binned.ranks, 1.0, 0.0), noise)
    evidence = np.array([fit.log_evidence for fit in fits])
    # No change is as likely beforehand as all the changes together.
    chances = softmax(np.append(evidence - np.log(len(fits)), unchanged.log_evidence))
    return Posterior(fits, softmax(evidence), float(chances[:-1].sum()))


def draw_prior(ranks: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Log weights about which the data say nothing."""
    root = _prior_root(ranks, *_PILOT)
    return rng.normal(size=(size, root.shape[1])) @ root.T


def _prior_root(ranks: Floats, length: float, amplitude: float) -> Floats:
    """A square root of the Matérn 5/2 covariance, beside a column for the overall level."""
    root = amplitude * _unit_root(tuple(ranks.tolist()), length)
    return np.column_stack([np.full(len(ranks), _LEVEL_SPREAD), root])


@lru_cache(maxsize=len(_LENGTHS))
def _unit_root(ranks: tuple[float, ...], length: float) -> Floats:
    """All amplitudes and all batches of new rows share it."""
    distance = np.sqrt(5) * np.abs(np.subtract.outer(ranks, ranks)) / length
    values, vectors = np.linalg.eigh((1 + distance + distance**2 / 3) * np.exp(-distance))
    kept = values > 1e-7 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def _noise(binned: Binned, log_weights: Floats) -> Floats:
    """The standard deviation of the square root of each new count around its expectation."""
    weights = np.exp(log_weights)
    ratio = binned.new_counts.sum() / binned.counts.sum()
    from_training = ratio * (binned.counts @ weights**2) / (binned.counts @ weights)
    return np.asarray(np.sqrt(binned.new_inflation + binned.inflation * from_training) / 2)


def _laplace(binned: Binned, root: Floats, noise: Floats) -> LaplaceFit:
    """Gauss-Newton on |residuals|² + |z|², where the log weights are `root @ z`."""
    rates = binned.counts * binned.new_counts.sum() / binned.counts.sum()
    observed = np.sqrt(binned.new_counts + _ANSCOMBE)

    def evaluate(z: Floats) -> tuple[float, Floats, Floats]:
        parts = rates * np.exp(np.minimum(root @ z, _MAX_LOG_WEIGHT))
        expected = np.sqrt(parts.sum(axis=1) + _ANSCOMBE)
        residuals = (observed - expected) / noise
        slopes = parts @ root / (2 * expected * noise)[:, None]
        return float(residuals @ residuals + z @ z), residuals, slopes

    z = np.zeros(root.shape[1])
    loss, residuals, slopes = evaluate(z)
    converged = False
    for _ in range(_MAX_STEPS):
        precision = slopes.T @ slopes + np.eye(len(z))
        step = np.linalg.solve(precision, slopes.T @ residuals - z)
        while (trial := evaluate(z + step))[0] > loss:
            step /= 2
        z = z + step
        converged = loss - trial[0] < _TOLERANCE * (1 + loss / len(observed))
        loss, residuals, slopes = trial
        if converged:
            break
    factor = np.linalg.cholesky(precision)
    log_evidence = -loss / 2 - float(np.log(np.diag(factor)).sum())
    return LaplaceFit(root @ z, np.linalg.solve(factor, root.T).T, log_evidence, converged)
