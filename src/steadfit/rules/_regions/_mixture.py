"""Borders by the likelihood of a mixture, for data that truly follow a few lines."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadfit._core.types import Floats
from steadfit.rules._regions._lines import LinePrior, moments, solve_line
from steadfit.rules._regions._rules import RegionRules
from steadfit.rules._regions._sample import ERROR_FLOOR, Sample
from steadfit.rules._regions._soft import descend, gates_of

_STEPS = 40
_POLISH_ROUNDS = 4
_POLISH_RIDGE = 1e-7


def line_likelihoods(
    sample: Sample, lines: Floats, noise: float | None = None
) -> NDArray[np.float32]:
    """Each row's likelihood under each line, relative to its best. `noise` is a variance."""
    errors = (lines @ sample.design - sample.target) ** 2
    least = errors.min(axis=0)
    variance = float(sample.weights @ least) / len(sample) if noise is None else noise
    likelihoods = np.exp(np.maximum((least - errors) / (2 * variance + ERROR_FLOOR), -14))
    return np.asarray(likelihoods, dtype=np.float32)


def fit_fence(
    sample: Sample, rules: RegionRules, likelihoods: NDArray[np.float32], ridge: float
) -> tuple[RegionRules, float]:
    """Maximise the likelihood over the borders, with the lines fixed; also return the loss."""
    weights = (sample.weights / len(sample)).astype(np.float32)
    by_region = likelihoods[rules.rule_of_region]
    # Sharp borders need long steps.
    unit = max(1.0, float(rules.borders.std()))

    def loss(flat: Floats) -> tuple[float, Floats]:
        borders = unit * flat.reshape(rules.borders.shape)
        gates = gates_of(borders, sample)
        joint = gates * by_region
        total = joint.sum(axis=0)
        gradient = ((gates - joint / total) * weights) @ sample.design.T + 2 * ridge * borders
        value = ridge * np.vdot(borders, borders) - weights @ np.log(total)
        return float(value), unit * gradient.ravel()

    flat, value = descend(loss, rules.borders.ravel() / unit, _STEPS)
    return replace(rules, borders=unit * flat.reshape(rules.borders.shape)), value


def polish(sample: Sample, rules: RegionRules, prior: LinePrior) -> RegionRules:
    """A few rounds of EM, kept if they lower the error.

    Under a blur, squared error draws a border away from a small jump, to where the lines cross.
    The likelihood has no such bias.
    """
    membership = np.arange(len(rules.lines))[:, None] == rules.rule_of_region
    polished = replace(rules, borders=rules.borders / 4)
    noise = None
    for _ in range(_POLISH_ROUNDS):
        likelihoods = line_likelihoods(sample, polished.lines, noise)
        polished = fit_fence(sample, polished, likelihoods, _POLISH_RIDGE)[0]
        shares = (membership * 1.0) @ gates_of(polished.borders, sample) * likelihoods
        shares /= shares.sum(axis=0)
        errors = (polished.lines @ sample.design - sample.target) ** 2
        noise = float((shares * errors).sum(axis=0) @ sample.weights) / len(sample)
        ridge = prior.ridge(sample, noise)
        lines = [solve_line(*moments(sample, share), prior.centre, ridge) for share in shares]
        polished = replace(polished, lines=np.array(lines))
    return min(rules, polished, key=sample.typical_error)
