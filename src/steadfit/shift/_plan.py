"""Which new rows to label, and the precision that their labels should buy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit._core.errors import InputError
from steadfit._core.options import generator, require_count
from steadfit._core.types import Floats, Ints, Mask
from steadfit.shift._labelled import as_columns
from steadfit.shift._mix import Scores
from steadfit.shift._powered import margin
from steadfit.shift._tables import FEWEST_LABELS, Tables

_MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelPlan:
    """Rows to label. The margins are forecasts, for the mean or the least certain share."""

    rows: Ints
    """Positions in the new table, from 0."""
    margin: float
    """Half the interval's width, if the predictions are as good on the new rows as on the old."""
    margin_alone: float
    """The same if they are of no help."""


@dataclass(frozen=True, eq=False)
class Planner:
    error_variance: float
    outcome_variance: float
    is_classes: bool
    level: float
    is_labelled: Mask

    @classmethod
    def of(
        cls, tables: Tables, scores: Scores, weightings: Sequence[Floats], level: float
    ) -> "Planner":
        """From the training rows, under the worst of the weightings."""
        rows = slice(None, None, len(tables.outcomes) // _MOST_ROWS + 1)
        outcomes = as_columns(tables.outcomes[rows], tables)

        def variance(values: Floats) -> float:
            shares = (each[rows] / each[rows].sum() for each in weightings)
            return max(float(np.max(by @ np.square(values - by @ values))) for by in shares)

        total = variance(outcomes)
        left = min(variance(outcomes - scores.old[rows]), total)
        return cls(left, total, tables.classes is not None, level, ~np.isnan(tables.new_outcomes))

    def plan(self, n_labels: int, random_state: Any, batches: Sequence[Ints]) -> LabelPlan:
        """As many more from each batch. Under one seed, a larger draw holds a smaller one."""
        require_count("n_labels", n_labels)
        turns = generator(random_state).permutation(len(self.is_labelled))
        drawn, margins = [], []
        for batch in batches:
            free = batch[~self.is_labelled[batch]]
            drawn.append(free[np.argsort(turns[free])[:n_labels]])
            count = len(batch) - len(free) + len(drawn[-1])
            if count < min(FEWEST_LABELS, len(batch)):
                raise InputError(
                    f"An interval takes at least {FEWEST_LABELS} labels. Draw more rows."
                )
            margins.append(
                [
                    margin(
                        each, self.is_classes / (1 + count * each), count, len(batch), self.level
                    )
                    for each in (self.error_variance, self.outcome_variance)
                ]
            )
        helped, alone = np.max(margins, axis=0).tolist()
        # In the order of the draw, so that whoever stops early still has a random sample.
        return LabelPlan(rows=np.concatenate(drawn), margin=helped, margin_alone=max(helped, alone))
