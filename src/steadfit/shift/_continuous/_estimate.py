"""From two tables to a `Mix`: signal, counts, posterior, then the new mean and the doubts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, ndtri
from scipy.stats import rankdata

from steadfit._core.threads import one_thread
from steadfit._core.types import Floats, Ints, Progress, no_progress
from steadfit.shift._continuous._posterior import (
    Binned,
    bin_rows,
    draw_prior,
    fit_posterior,
    mean_given_weights,
    mixture_interval,
)
from steadfit.shift._continuous._signal import Signal, learn_signal
from steadfit.shift._curves import mean_curve
from steadfit.shift._mix import Mix
from steadfit.shift._repeats import Repeats, find_repeats

_DRAWS = 2_000
_DRAWS_KEPT = 200
_MIN_LOG_WEIGHT = -30.0

_MIN_ROWS = 20
_MIN_NEW_ROWS = 5
_MIN_STRENGTH = 0.02
_WEAK_STRENGTH = 0.2
_CLEAR_Z = float(ndtri(0.999))
_TEST_DEGREES = (1, 2, 5)
_TAIL, _EDGE = 0.15, 0.015
_PILE_UP = 2.0


@dataclass(frozen=True, eq=False)
class ContinuousScores:
    old: Floats
    new: Floats
    outcome: Floats
    ranks: Floats
    signal: Signal
    repeats: Repeats

    def mix(self, rows: Ints | slice, level: float, rng: np.random.Generator) -> Mix:
        signal = replace(self.signal, new=self.signal.new[rows])
        with one_thread("blas"):
            return mix_from_signal(
                self.outcome, self.ranks, signal, self.repeats.among(rows), level, rng
            )


def score_continuous(
    features: Floats,
    outcome: Floats,
    new_features: Floats,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> ContinuousScores:
    """All three arrays must be finite."""
    ranks = (rankdata(outcome) - 0.5) / len(outcome)
    repeats = find_repeats(features, new_features)
    signal = learn_signal(features, outcome, ranks, new_features, repeats, rng, progress)
    expected = mean_curve(signal.old, outcome)
    old, new = (expected(part)[:, None] for part in (signal.old, signal.new))
    return ContinuousScores(old, new, outcome, ranks, signal, repeats)


def mix_from_signal(
    outcome: Floats,
    ranks: Floats,
    signal: Signal,
    repeats: Repeats,
    level: float,
    rng: np.random.Generator,
) -> Mix:
    binned = bin_rows(outcome, ranks, signal, repeats)
    obstacle = _why_unidentified(signal, repeats)
    if obstacle:
        doubts = [obstacle]
        curve, draws = np.ones(len(binned.grid)), _weights(draw_prior(binned.ranks, _DRAWS, rng))
        # Any mix of the training outcomes is possible.
        estimate, interval = outcome.mean(), np.array([outcome.min(), outcome.max()])
    else:
        doubts = _find_doubts(signal, repeats)
        posterior = fit_posterior(binned)
        if not posterior.converged:
            doubts.append("The fit of the weights did not converge, so they may be inexact.")
        curve, draws = _weights(posterior.log_weights), _weights(posterior.draw(_DRAWS, rng))
        means, variances = mean_given_weights(binned, draws)
        estimate = outcome.mean() + means.mean()
        interval = outcome.mean() + mixture_interval(means, variances, level)
        interval = np.clip(interval, outcome.min(), outcome.max())

    shares = _grid_shares(outcome, binned.grid)
    kept = draws[:_DRAWS_KEPT]
    return Mix(
        grid=binned.grid,
        curve=curve / (curve @ shares),
        curve_draws=kept / (kept @ shares)[:, None],
        estimate=np.array([estimate]),
        intervals=interval[None, :],
        p_change=1.0 if obstacle else p_of_no_change(binned),
        strength=signal.strength,
        is_identified=obstacle is None,
        doubts=tuple(doubts),
    )


def _weights(log_weights: Floats) -> Floats:
    relative = log_weights - log_weights.max(axis=-1, keepdims=True)
    return np.asarray(np.exp(np.maximum(relative, _MIN_LOG_WEIGHT)))


def _grid_shares(outcome: Floats, grid: Floats) -> Floats:
    """The vector whose product with a curve is the mean of that curve interpolated at `outcome`."""
    places = np.interp(outcome, grid, np.arange(len(grid)))
    below = places.astype(np.intp)
    size = len(grid) + 1
    shares = np.bincount(below, 1 - (places - below), size)
    shares += np.bincount(below + 1, places - below, size)
    return np.asarray(shares[:-1] / len(outcome), dtype=float)


def p_of_no_change(binned: Binned) -> float:
    """Score tests against log weights that are polynomials in the rank, with Bonferroni's bound."""
    old, new = binned.counts.sum(axis=1), binned.new_counts
    pooled = (old + new) / (old + new).sum()
    variance = binned.inflation / old.sum() + binned.new_inflation / new.sum()
    gaps = (new / new.sum() - old / old.sum()) / np.sqrt(variance * pooled)
    polynomials = np.polynomial.legendre.legvander(2 * binned.ranks - 1, max(_TEST_DEGREES))
    scores = binned.counts @ polynomials / old[:, None] * np.sqrt(pooled)[:, None]
    p_values = []
    for degree in _TEST_DEGREES:
        fit, _, rank, _ = np.linalg.lstsq(scores[:, : degree + 1], gaps, rcond=1e-9)
        explained = np.sum((scores[:, : degree + 1] @ fit) ** 2)
        p_values.append(chdtrc(rank - 1, explained) if rank > 1 else 1.0)
    return min(1.0, len(p_values) * float(min(p_values)))


def _why_unidentified(signal: Signal, repeats: Repeats) -> str | None:
    n_rows, n_new = len(signal.old), len(signal.new)
    if n_rows < _MIN_ROWS:
        cause = f"it takes at least {_MIN_ROWS} training rows, and there are {n_rows}"
    elif n_new < _MIN_NEW_ROWS:
        cause = f"it takes at least {_MIN_NEW_ROWS} new rows, and there are {n_new}"
    elif not signal.target.any():
        cause = "every training row has the same outcome"
    elif signal.strength < max(_MIN_STRENGTH, _CLEAR_Z**2 * repeats.inflation / (n_rows + 10) / 2):
        cause = f"the features do not predict the outcome (out-of-fold R² {signal.strength:.2f})"
    else:
        return None
    return f"The new outcome mix is not identified: {cause}. The weights are left at 1."


def _find_doubts(signal: Signal, repeats: Repeats) -> list[str]:
    doubts = []
    if signal.strength < _WEAK_STRENGTH:
        doubts.append(
            f"The features predict the outcome weakly (out-of-fold R² {signal.strength:.2f}), so "
            "the new mix is only weakly identified. Add features or label some new rows."
        )
    for side, sign in (("above", 1), ("below", -1)):
        if share := _piled_up_share(sign * signal.old, sign * signal.new, repeats):
            doubts.append(
                f"Some new outcomes seem to lie {side} the training range: {share:.0%} of the new "
                f"rows are predicted {side} all but {_EDGE:.1%} of the training rows. Weights "
                "cannot reach such outcomes; label some of those rows."
            )
    return doubts


def _piled_up_share(old: Floats, new: Floats, repeats: Repeats) -> float:
    """The share of new rows at the signal's upper edge, if a smooth tilt would put far fewer there.

    Outcomes beyond the range are all predicted at its edge, whereas a tilt lifts the whole tail.
    """
    edges = np.quantile(old, [1 - _TAIL, 1 - _EDGE])
    counts = np.array(
        [np.bincount(np.searchsorted(edges, part), minlength=3) for part in (old, new)]
    )
    tails = counts[:, 1:] / [[repeats.inflation], [repeats.new_inflation]] + 0.5
    log_odds = np.log(tails[:, 1] / tails[:, 0])
    is_piled = log_odds[1] - log_odds[0] - np.log(_PILE_UP) > 2 * np.sqrt(np.sum(1 / tails))
    share = float(counts[1, 2] / len(new))
    return share if is_piled and share > 2 * _EDGE else 0.0
