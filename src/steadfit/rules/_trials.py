"""Quick fits on some rows, judged on others."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.rules._rule_set import Data, OneLine, RuleSet, predict
from steadfit.rules._scaling import Scaling
from steadfit.rules._seeding import fit_line

TRIAL_EFFORT = 0.3
_MOST_ROWS = 200_000

# Given some rows, returns rules for them as a function of K, for K of two or more.
QuickLearner: TypeAlias = Callable[[Data], Callable[[int], RuleSet]]
# Given rows to fit and rows to predict, returns the predictions as a function of K.
Trial: TypeAlias = Callable[[Ints, Ints], Callable[[int], Floats]]


def one_line(data: Data) -> OneLine:
    return OneLine(fit_line(*data)[None])


def guarded_trial(data: Data, learn: QuickLearner) -> Trial:
    """Predictions are held near the range of the rows seen, as a real fit's are."""

    def trial(seen: Ints, unseen: Ints) -> Callable[[int], Floats]:
        features, target, weights = (each[seen] for each in data)
        part = features, target, weights / weights.mean()
        guard, learner = Scaling.fit(*part), cache(partial(learn, part))

        def predictions(n_rules: int) -> Floats:
            rules = one_line(part) if n_rules == 1 else learner()(n_rules)
            return guard.hold_target(predict(rules, guard.hold(data[0][unseen])))

        return predictions

    return trial


def hold_out(trial: Trial, n_rows: int, n_rules: int, rng: np.random.Generator) -> Floats:
    """Predictions for a quarter of the rows from the others, and NaN for the rest."""
    held_out = np.full(n_rows, np.nan)
    rows = rng.permutation(n_rows)[:_MOST_ROWS]
    unseen, seen = np.split(rows, [len(rows) // 4])
    if len(unseen) and len(seen) >= n_rules:
        held_out[unseen] = trial(seen, unseen)(n_rules)
    return held_out
