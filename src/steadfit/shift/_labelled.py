"""What a few labelled new rows show: the mix under any shift, and which assumptions fail."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit
from scipy.stats import skew

from steadfit._core.types import Floats, Ints
from steadfit.shift._classes._shares import class_sums
from steadfit.shift._curves import mean_curve
from steadfit.shift._mix import Mix, Scores
from steadfit.shift._powered import Interval, margin, powered_mean
from steadfit.shift._ridge._sample import Scaling
from steadfit.shift._tables import UNSEEN_CLASS, Tables

_MOST_FEATURES = 200
# Allowing for skew widens an interval. It stays within this of the labels' own t interval...
_MOST_WIDENING = 1.04
# ...unless there are fewer labels than this times the squared skewness, where that one fails.
_LABELS_PER_SKEW = 4
_RANDOM_LEVEL = 1e-3
_FAR_SHARE = 0.003


@dataclass(frozen=True, eq=False)
class Labelled:
    """Some of the new rows, among which a few have labels."""

    tables: Tables
    scores: Scores
    batch: Ints
    level: float

    @cached_property
    def places(self) -> Ints:
        """Of the labelled rows, within the batch."""
        return np.flatnonzero(~np.isnan(self.tables.new_outcomes[self.batch]))

    @cached_property
    def rows(self) -> Ints:
        """The same rows, within the new table."""
        return self.batch[self.places]

    @cached_property
    def labels(self) -> Floats:
        return self.tables.new_outcomes[self.rows]

    def estimates(self) -> list[Interval]:
        """The mean alone, or each class's share."""
        if self.tables.classes is None:
            return [self._mean()]
        return [
            self._share(self.labels == code, self.scores.new[self.batch, code])
            for code in range(len(self.tables.classes))
        ]

    def range_shares(self, edges: Floats) -> list[Interval]:
        """The outer ranges also hold whatever lies beyond the training outcomes."""
        old, new = self.scores.old[:, 0], self.scores.new[self.batch, 0]
        ranges, found = (
            np.searchsorted(edges[1:-1], part, side="right")
            for part in (self.tables.outcomes, self.labels)
        )
        return [
            self._share(found == code, mean_curve(old, 1.0 * (ranges == code))(new))
            for code in range(len(edges) - 1)
        ]

    def margins_alone(self) -> Floats:
        """Those of the usual t interval, without the predictions."""
        variances = as_columns(self.labels, self.tables).var(axis=0, ddof=1)
        return np.array([margin(v, 0, len(self.rows), np.inf, self.level) for v in variances])

    def p_of_target_shift(self, weights: Floats, mix: Mix, estimates: list[Interval]) -> float:
        """Given the outcome, are the predictions as they were? And was the unlabelled mix right?"""
        if self._has_unseen_class():
            return 0.0
        outcomes, old, new = self.tables.outcomes, self.scores.old, self.scores.new[self.rows]
        if self.tables.classes is None:
            usual = mean_curve(outcomes, old[:, 0])
            expected = [usual(part)[:, None] for part in (outcomes, self.labels)]
        else:
            codes = outcomes.astype(np.intp)
            means = class_sums(old, codes) / np.bincount(codes)[:, None]
            expected = [means[codes], means[self.labels.astype(np.intp)]]
        errors = old - expected[0], new - expected[1]
        p_errors = _p_of_same_errors(*errors, outcomes, self.labels, weights)
        return min(1.0, 2 * p_errors, 2 * self.p_of(estimates, mix.estimate, mix.intervals))

    def p_of_covariate_shift(self, weights: Floats) -> float:
        """Given the features, are the outcomes as they were?"""
        if self._has_unseen_class():
            return 0.0
        old, new = self.scores.old, self.scores.new[self.rows]
        errors = as_columns(self.tables.outcomes, self.tables) - old
        new_errors = as_columns(self.labels, self.tables) - new
        return _p_of_same_errors(errors, new_errors, old.max(axis=1), new.max(axis=1), weights)

    def p_of_same_mix(self, estimates: list[Interval]) -> float:
        old = as_columns(self.tables.outcomes, self.tables)
        noise = np.sqrt(old.var(axis=0) * (1 / len(old) + 1 / len(self.batch)))
        ends = old.mean(axis=0)[:, None] + np.outer(noise * ndtri((1 + self.level) / 2), [-1, 1])
        return self.p_of(estimates, old.mean(axis=0), ends)

    def p_of(self, estimates: list[Interval], values: Floats, ends: Floats) -> float:
        """That other estimates, with intervals of the same level, are of the same quantities."""
        p_values = []
        for own, value, (low, high) in zip(estimates, values, ends, strict=True):
            is_above = value > own.estimate
            room = np.hypot(*((own.above, value - low) if is_above else (own.below, high - value)))
            distance = abs(value - own.estimate) / max(room, 1e-300)
            df = len(self.rows) - 1
            p_values.append(2 * stdtr(df, -min(distance, 1e3) * stdtrit(df, (1 + self.level) / 2)))
        return _smallest(np.array(p_values))

    def doubts(self) -> list[str]:
        doubts = []
        if self._has_unseen_class():
            doubts.append(
                f"{np.count_nonzero(self.labels == UNSEEN_CLASS):,} of the {len(self.rows):,} "
                "labels are of no class that training had, so the shares add up to less than 1. "
                "Check their spelling."
            )
        if self._p_of_random_draw() < _RANDOM_LEVEL:
            doubts.append(
                "The labelled rows do not look like a random draw: their predictions differ from "
                "those of the other new rows. The interval from the labels holds only for rows "
                "drawn at random, as --to-label draws them."
            )
        if self.tables.classes is None and self._is_too_skewed():
            doubts.append(
                f"The outcome is too skewed for {len(self.rows):,} labels: a few rare values carry "
                "its mean, and the interval may miss it. Label more rows."
            )
        if self.tables.classes is None and (share := self._share_far_out()) >= _FAR_SHARE:
            doubts.append(
                f"{share:.1%} of the new rows have features far beyond those of any row with a "
                "label. If their outcomes are extreme too, the interval misses that."
            )
        return doubts

    def _mean(self) -> Interval:
        tables, features = self.tables, None
        if tables.new_features.shape[1] <= _MOST_FEATURES:
            unscaled = tables.new_features[self.batch]
            scaled = Scaling.fit(unscaled, squeezes_tails=True)(unscaled)
            features = scaled[self.places] - scaled.mean(axis=0)
        errors = np.abs(tables.outcomes - self.scores.old[:, 0])
        miss = float(np.quantile(errors, 1 - 1 / len(self.rows)))
        predictions = self.scores.new[self.batch, 0]
        found = powered_mean(self.labels, self.places, predictions, self.level, miss, features)
        if self._is_too_skewed():
            return found
        return found.at_most(2 * _MOST_WIDENING * self.margins_alone()[0])

    def _share(self, is_member: np.ndarray, chances: Floats) -> Interval:
        found = powered_mean(1.0 * is_member, self.places, chances, self.level, miss=1.0)
        share = float(np.clip(found.estimate, 0, 1))
        return Interval(share, min(found.below, share), min(found.above, 1 - share))

    def _is_too_skewed(self) -> bool:
        if len(self.rows) == len(self.batch):
            return False
        needed = _LABELS_PER_SKEW * skew(self.tables.outcomes - self.tables.outcomes.mean()) ** 2
        return bool(np.ptp(self.labels) == 0 or len(self.rows) < needed)

    def _share_far_out(self) -> float:
        """Beyond the range of a feature, by half of that range."""
        old, new = self.tables.features, self.tables.new_features
        known = np.vstack([old.min(axis=0), old.max(axis=0), new[self.rows]])
        middle = (known.min(axis=0) + known.max(axis=0)) / 2
        return float((np.abs(new[self.batch] - middle) > np.ptp(known, axis=0)).any(axis=1).mean())

    def _has_unseen_class(self) -> bool:
        return self.tables.classes is not None and bool((self.labels == UNSEEN_CLASS).any())

    def _p_of_random_draw(self) -> float:
        everyone = self.scores.new[self.batch]
        return _p_of_same_means(everyone, everyone[self.places], np.ones(len(everyone)))


def as_columns(outcomes: Floats, tables: Tables) -> Floats:
    """The outcomes in the shape of the scores: one column of numbers, or one for each class."""
    if tables.classes is None:
        return outcomes[:, None]
    return 1.0 * (outcomes[:, None] == np.arange(len(tables.classes)))


def _p_of_same_errors(
    old: Floats, new: Floats, given: Floats, new_given: Floats, weights: Floats
) -> float:
    """Whether errors keep their mean, and the size that is usual for the value `given`.

    Both are centred at each such value, so that inexact weights barely move the comparison.
    """
    sizes, new_sizes = (np.sqrt(np.square(part).sum(axis=1)) for part in (old, new))
    usual = mean_curve(given, sizes)
    excess, new_excess = (sizes - usual(given))[:, None], (new_sizes - usual(new_given))[:, None]
    p_size = _p_of_same_means(excess, new_excess, weights)
    return min(1.0, 2 * p_size, 2 * _p_of_same_means(old, new, weights))


def _p_of_same_means(old: Floats, new: Floats, weights: Floats) -> float:
    """Welch's test on each column, with the larger variance: few rows can miss the rare errors."""
    shares = weights / weights.sum()
    centre = shares @ old
    squares = np.square(old - centre)
    variance = np.maximum(shares @ squares, new.var(axis=0, ddof=1)) / len(new)
    error = np.sqrt(variance + shares**2 @ squares)
    # Rounding alone parts the means of a constant column.
    error = np.maximum(error, 1e-9 * np.abs(centre) + 1e-300)
    return _smallest(2 * stdtr(len(new) - 1, -np.abs(new.mean(axis=0) - centre) / error))


def _smallest(p_values: Floats) -> float:
    """Bonferroni's bound. The two columns of two classes are one test."""
    return min(1.0, float(p_values.min()) * (1 if len(p_values) == 2 else len(p_values)))
