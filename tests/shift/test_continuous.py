"""The new mix of a continuous outcome, against shifts whose true weights are known."""

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from steadfit._core.types import no_progress
from steadfit.shift._continuous import _posterior as posterior
from steadfit.shift._continuous._estimate import (
    mix_from_signal,
    p_of_no_change,
    score_continuous,
)
from steadfit.shift._continuous._posterior import bin_rows, mixture_interval
from steadfit.shift._continuous._signal import Signal, learn_signal
from steadfit.shift._repeats import Repeats, find_repeats

# Densities on [0, 1], up to a factor.
SHAPES = {
    "rising": lambda y: np.exp(2.5 * y),
    "bump": lambda y: 0.2 + np.exp(-(((y - 0.35) / 0.2) ** 2)),
    "two modes": lambda y: 1.2 - np.cos(4 * np.pi * y),
}


def draw_outcomes(density, size, rng):
    pool = rng.uniform(size=50 * size)
    return rng.choice(pool, size, p=density(pool) / density(pool).sum())


def features_of(y, rng, noise=0.1):
    return np.column_stack([y, y**2, 0 * y]) + noise * rng.normal(size=(len(y), 3))


def estimate(X, y, X_new):
    rng = np.random.default_rng(0)
    return score_continuous(X, y, X_new, rng).mix(slice(None), 0.95, rng)


def weights_of(mix, y):
    return np.interp(y, mix.grid, mix.curve)


def known_signal(y, y_new, rng, noise=0.5):
    """The arguments that follow the learning stage, so that many repeats are cheap."""
    target, new = (y - y.mean()) / y.std(), (y_new - y.mean()) / y.std()
    scores = [(part + rng.normal(0, noise, len(part))) / (1 + noise**2) for part in (target, new)]
    repeats = Repeats(np.arange(len(y)), len(y) + np.arange(len(y_new)), 1.0, 1.0)
    return y, (rankdata(y) - 0.5) / len(y), Signal(target, *scores), repeats


@pytest.mark.parametrize("shape", SHAPES)
def test_recovers_the_true_weights(shape):
    rng = np.random.default_rng(1)
    y, y_new = rng.uniform(size=1000), draw_outcomes(SHAPES[shape], 1500, rng)
    mix = estimate(features_of(y, rng), y, features_of(y_new, rng))
    true = SHAPES[shape](y) / SHAPES[shape](y).mean()
    weights = weights_of(mix, y)
    assert np.mean((weights - true) ** 2) < 0.15 * true.var()
    assert weights.mean() == pytest.approx(1)
    assert np.interp(y, mix.grid, mix.curve_draws[0]).mean() == pytest.approx(1)
    low, high = np.quantile(mix.curve_draws, [0.025, 0.975], axis=0)
    true_curve = SHAPES[shape](mix.grid) / SHAPES[shape](y).mean()
    assert np.mean((low < true_curve) & (true_curve < high)) > 0.75
    assert mix.estimate[0] == pytest.approx(y_new.mean(), abs=0.015)
    assert mix.p_change < 1e-4
    assert mix.is_identified
    assert not mix.doubts


def test_no_shift_leaves_the_weights_near_one():
    rng = np.random.default_rng(2)
    y, y_new = rng.lognormal(size=(2, 600))
    mix = estimate(features_of(np.log(y), rng), y, features_of(np.log(y_new), rng))
    assert weights_of(mix, y).std() < 0.05
    assert not mix.doubts


def test_tied_outcomes_get_one_weight_a_value():
    rng = np.random.default_rng(3)
    y = rng.choice([4.0, 5.0, 6.0], 900, p=[0.2, 0.6, 0.2])
    y_new = rng.choice([4.0, 5.0, 6.0], 900, p=[0.1, 0.4, 0.5])
    mix = estimate(features_of(y, rng, 3), y, features_of(y_new, rng, 3))
    assert mix.grid.tolist() == [4, 5, 6]
    ratios = [np.mean(y_new == value) / np.mean(y == value) for value in mix.grid]
    assert mix.curve == pytest.approx(ratios, abs=0.15)


def test_units_and_a_constant_column_change_little():
    rng = np.random.default_rng(4)
    y, y_new = rng.uniform(size=300), draw_outcomes(SHAPES["rising"], 300, rng)
    X, X_new = (np.c_[features_of(part, rng), np.full(300, 0.1)] for part in (y, y_new))
    units = np.array([1e7, 1e-6, 1, 3])
    plain, scaled = estimate(X, y, X_new), estimate(X * units, y + 1e9, X_new * units)
    assert scaled.curve == pytest.approx(plain.curve, rel=0.02)
    assert scaled.intervals - 1e9 == pytest.approx(plain.intervals, abs=1e-3)


def test_copies_do_not_make_noise_look_informative():
    rng = np.random.default_rng(5)
    rows = np.r_[np.arange(200), np.arange(150)]
    X, y = rng.normal(size=(200, 5))[rows], rng.normal(size=200)[rows]
    ranks, repeats = (rankdata(y) - 0.5) / len(y), find_repeats(X, X[:50])
    signal = learn_signal(X, y, ranks, X[:50], repeats, np.random.default_rng(0), no_progress)
    assert np.array_equal(signal.new, signal.old[:50])
    assert not mix_from_signal(y, ranks, signal, repeats, 0.95, rng).is_identified


def test_copies_inflate_the_noise_but_discrete_features_do_not():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(100, 2))
    repeats = find_repeats(X, np.repeat(X + 1, 3, axis=0))
    assert (repeats.inflation, repeats.new_inflation) == (1, 3)
    assert find_repeats(np.sign(X), np.sign(X)).new_inflation == 1


def test_one_hot_features_alone_identify_a_shift():
    rng = np.random.default_rng(7)
    old, new = rng.choice(3, 600), rng.choice(3, 600, p=[0.1, 0.3, 0.6])
    mix = estimate(np.eye(3)[old], old + rng.normal(0, 0.2, 600), np.eye(3)[new])
    assert mix.estimate[0] == pytest.approx(new.mean(), abs=0.05)
    assert not mix.doubts


@pytest.mark.parametrize(
    ("n_rows", "n_new", "slope", "scale", "cause"),
    [
        (2, 30, 1, 1, "training rows"),
        (10, 1, 1, 1, "training rows"),
        (60, 1, 1, 1, "new rows"),
        (60, 30, 0, 1, "same outcome"),
        (60, 30, 1, 0, "do not predict"),
    ],
)
def test_says_why_nothing_is_identified(n_rows, n_new, slope, scale, cause):
    rng = np.random.default_rng(8)
    y, y_new = slope * rng.uniform(size=n_rows), rng.uniform(size=n_new)
    mix = estimate(scale * features_of(y, rng), y, features_of(y_new, rng))
    assert not mix.is_identified
    assert cause in mix.doubts[0]
    assert mix.curve == pytest.approx(1)
    assert mix.intervals.tolist() == [[y.min(), y.max()]]
    assert np.isfinite(mix.curve_draws).all()


@pytest.mark.parametrize(("start", "side"), [(0.25, "above"), (-0.25, "below"), (5, "above")])
def test_doubts_outcomes_beyond_the_training_range(start, side):
    rng = np.random.default_rng(9)
    y, y_new = rng.uniform(size=500), start + rng.uniform(size=500)
    X, X_new = (part[:, None] + 0.1 * rng.normal(size=(500, 2)) for part in (y, y_new))
    mix = estimate(X, y, X_new)
    assert [side in doubt for doubt in mix.doubts if "training range" in doubt] == [True]
    assert np.isfinite(mix.curve_draws).all()


def test_doubts_a_weak_signal():
    rng = np.random.default_rng(10)
    mix = mix_from_signal(*known_signal(*rng.normal(size=(2, 2000)), rng, noise=3), 0.95, rng)
    assert mix.is_identified
    assert "weakly" in mix.doubts[0]


def test_doubts_a_fit_that_stopped_early(monkeypatch):
    monkeypatch.setattr(posterior, "_MAX_STEPS", 1)
    rng = np.random.default_rng(11)
    y, y_new = rng.uniform(size=500), draw_outcomes(SHAPES["rising"], 500, rng)
    assert "converge" in mix_from_signal(*known_signal(y, y_new, rng), 0.95, rng).doubts[0]


def test_the_interval_covers_the_mean_of_the_rows_at_hand():
    rng, covered = np.random.default_rng(12), []
    for _ in range(60):
        y, y_new = rng.uniform(size=400), draw_outcomes(SHAPES["rising"], 200, rng)
        low, high = mix_from_signal(*known_signal(y, y_new, rng), 0.7, rng).intervals[0]
        covered.append(low <= y_new.mean() <= high)
    assert np.mean(covered) == pytest.approx(0.7, abs=0.15)


def test_the_change_test_holds_its_level():
    rng = np.random.default_rng(13)
    p_values = [
        p_of_no_change(bin_rows(*known_signal(rng.normal(size=300), rng.normal(size=600), rng)))
        for _ in range(500)
    ]
    assert 0.015 < np.mean(np.array(p_values) < 0.05) < 0.07


def test_a_mixture_of_one_normal_has_its_interval():
    interval = mixture_interval(np.full(5, 3.0), np.full(5, 4.0), 0.9)
    assert interval == pytest.approx(norm(3, 2).interval(0.9))
