"""Class shares on Gaussian classes, where the truth and the exact probabilities are known."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from steadfit._core.errors import InputError
from steadfit.shift._classes._estimate import METHODS, mix_from_probabilities, score_classes

NAMES = ["ant", "bee", "cat"]
CENTRES = np.array([[0.0, 0], [3, 0], [0, 3]])


def sample(sizes, rng, centres=CENTRES):
    codes = np.repeat(np.arange(3), sizes)
    return centres[codes] + rng.standard_normal((len(codes), 2)), codes


def exact(features, power=1.0):
    return softmax(-power * ((features[:, None] - CENTRES) ** 2).sum(axis=2) / 2, axis=1)


def from_exact(old_sizes, new_sizes, rng, method="auto", power=1.0):
    (old, codes), (new, _) = sample(old_sizes, rng), sample(new_sizes, rng)
    return mix_from_probabilities(
        exact(old, power), codes, NAMES, exact(new, power), 0.95, method, rng
    )


def estimate(old_sizes, new_sizes, classifier=None, centres=CENTRES, encode=np.asarray):
    rng = np.random.default_rng(0)
    (old, codes), (new, _) = sample(old_sizes, rng, centres), sample(new_sizes, rng, centres)
    scores = score_classes(encode(old), codes, NAMES, encode(new), "auto", classifier, rng)
    mix = scores.mix(slice(None), 0.95, rng)
    assert mix.estimate.sum() == pytest.approx(1)
    assert mix.curve_draws[:, codes].mean(axis=1) == pytest.approx(1)
    assert (mix.intervals[:, 0] <= mix.estimate).all()
    assert (mix.estimate <= mix.intervals[:, 1]).all()
    return mix


def test_default_finds_an_absent_class_whatever_the_units():
    def encode(features):
        return np.c_[features * [1e7, 1e-6], np.ones(len(features))]

    mix = estimate([300, 100, 200], [100, 400, 0], encode=encode)
    assert mix.estimate == pytest.approx([0.2, 0.8, 0], abs=0.05)
    assert mix.is_identified
    assert not mix.doubts
    assert mix.p_change < 1e-6


def test_em_equals_the_textbook_iteration():
    rng = np.random.default_rng(0)
    (old, codes), (new, _) = sample([200] * 3, rng), sample([300, 50, 100], rng)
    mix = mix_from_probabilities(exact(old), codes, NAMES, exact(new), 0.95, "em", rng)
    shares = np.ones(3) / 3
    for _ in range(300):
        moved = exact(new) * shares
        shares = (moved / moved.sum(axis=1, keepdims=True)).mean(axis=0)
    assert mix.estimate == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_when_training_noise_dominates(method):
    rng = np.random.default_rng(1)
    covered = []
    for _ in range(200):
        sizes = rng.multinomial(1000, rng.dirichlet(np.ones(3)))
        lower, upper = from_exact([150] * 3, sizes, rng, method).intervals.T
        covered.append((lower <= sizes / 1000) & (sizes / 1000 <= upper))
    # Exact probabilities spare the likelihood the training noise that its intervals allow for.
    assert 0.9 <= np.mean(covered) <= (0.98 if method == "bbse" else 1)


def test_auto_repairs_miscalibration_that_misleads_em():
    errors = {}
    for method in ("auto", "em"):
        mix = from_exact([5000] * 3, [7000, 2000, 1000], np.random.default_rng(2), method, 0.4)
        errors[method] = np.abs(mix.estimate - [0.7, 0.2, 0.1]).max()
    assert errors["auto"] < 0.015 < 0.04 < errors["em"]


def test_no_change_raises_few_alarms():
    rng = np.random.default_rng(3)
    sizes = rng.multinomial(400, np.ones(3) / 3, size=(200, 2))
    assert 0.01 < np.mean([from_exact(*pair, rng).p_change < 0.05 for pair in sizes]) < 0.1


def test_useless_features_identify_nothing():
    mix = estimate([100] * 3, [900, 50, 50], centres=0 * CENTRES)
    assert not mix.is_identified
    assert np.diff(mix.intervals).min() > 0.9


def test_twin_classes_are_named_and_the_third_is_still_estimated():
    mix = estimate([300] * 3, [600, 350, 50], LogisticRegression(), CENTRES[[0, 1, 1]])
    assert not mix.is_identified
    assert "classes `bee`, `cat` from" in mix.doubts[0]
    assert mix.intervals[0] == pytest.approx([0.6, 0.6], abs=0.1)
    assert mix.intervals[1, 1] > 0.35
    assert mix.intervals[2, 0] < 0.05


@pytest.mark.parametrize(("old", "new"), [([60, 60, 1], [30, 30, 30]), ([5, 4, 1], [1, 0, 0])])
def test_a_class_with_one_training_row_is_named(old, new):
    mix = estimate(old, new)
    assert not mix.is_identified
    assert "`cat`" in mix.doubts[0]


def test_a_class_never_predicted_is_named():
    rng = np.random.default_rng(4)
    (old, codes), (new, _) = sample([300] * 3, rng), sample([100] * 3, rng)
    old, new = ((exact(rows) + np.array([2, 2, 0])) / 5 for rows in (old, new))
    mix = mix_from_probabilities(old, codes, NAMES, new, 0.95, "bbse", rng)
    assert mix.estimate.sum() == pytest.approx(1)
    assert "`cat`" in " ".join(mix.doubts)


def test_thinning_the_large_classes_keeps_the_shares():
    mix = estimate([30_000, 3000, 500], [2000, 3000, 5000], LogisticRegression())
    assert mix.estimate == pytest.approx([0.2, 0.3, 0.5], abs=0.025)


def test_bad_input_is_refused_by_name():
    with pytest.raises(InputError, match="predict_proba"):
        estimate([9] * 3, [9] * 3, LinearSVC())
