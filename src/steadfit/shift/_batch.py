"""One batch of new rows against the training rows: its mix, and the tests."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.report import _wording as words
from steadfit.shift._assumption import FeatureTests, check_features
from steadfit.shift._labelled import Labelled
from steadfit.shift._mix import Mix, Scores, weights_from
from steadfit.shift._powered import tabulated
from steadfit.shift._tables import FEWEST_LABELS, Options, Tables


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    mix: Mix
    weights: Floats
    checks: FeatureTests
    labelled: Labelled | None
    estimates: Floats
    """The mean alone, or the class shares: from the labels, if there are enough."""
    intervals: Floats
    p_change: float
    p_assumption: float
    p_from_labels: float
    """For the assumption, from the labels at their share of the level; 1 without them."""
    doubts: list[str]


def examine(
    tables: Tables,
    scores: Scores,
    batch: Ints,
    options: Options,
    rng: np.random.Generator,
    witness: tuple[Floats, Floats] | None = None,
) -> Findings:
    mix = scores.mix(batch, 1 - options.alpha, rng)
    weights = weights_from(mix.curve, mix.grid, tables.outcomes, options.max_weight)
    checks = check_features(
        tables.features,
        tables.outcomes,
        weights,
        tables.new_features[batch],
        tables.encoder.sources,
        tables.classes is not None,
        options.alpha,
        rng,
        witness,
    )
    estimates, intervals, doubts = mix.estimate, mix.intervals, list(mix.doubts)
    p_change = min(1.0, 2 * mix.p_change, 2 * checks.p_any_change)
    p_assumption, p_from_labels = checks.p_assumption, 1.0
    labelled = Labelled(tables, scores, batch, 1 - options.alpha)
    has_labels = len(labelled.rows) >= max(min(FEWEST_LABELS, len(batch)), 2)
    if has_labels:
        found = labelled.estimates()
        estimates, intervals = tabulated(found)
        # The labels and the features each get half of a test's level.
        p_from_labels = min(1.0, 2 * labelled.p_of_target_shift(weights, mix, found))
        p_change = min(2 * p_change, p_from_labels, 4 * labelled.p_of_same_mix(found))
        p_assumption = min(2 * p_assumption, p_from_labels)
        doubts += labelled.doubts()
    elif len(labelled.rows):
        count = words.counted(len(labelled.rows), "label")
        doubts.append(f"{count} cannot give an interval, and went unused.")
    return Findings(
        mix=mix,
        weights=weights,
        checks=checks,
        labelled=labelled if has_labels else None,
        estimates=estimates,
        intervals=intervals,
        p_change=p_change,
        # Rows that have not changed meet the assumption, so both tests together keep the level.
        p_assumption=max(p_assumption, p_change),
        p_from_labels=p_from_labels,
        doubts=doubts,
    )
