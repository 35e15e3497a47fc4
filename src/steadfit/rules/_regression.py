"""One learned rule as an ordinary regression on its own rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit._core.types import Floats, Mask
from steadfit.rules._base import RuleRegressor

# An error this many times the held-out one is no longer chance, nor a harder sample.
_MISMATCH = 3.0


@dataclass(frozen=True, eq=False)
class RuleRegression:
    """Arrays cover every row of the table."""

    is_member: Mask
    """The rows that follow the rule, among those that were asked for."""
    regressors: dict[str, Floats]
    """The encoded features that vary on those rows, less a baseline level of each category."""
    strongest: str | None
    """The numeric regressor that moves the rule's prediction most."""
    predictions: Floats
    usual_error: float

    def explains(self, outcome: Floats) -> bool:
        """False if the rule misses `outcome` by far more than it should, and than a mean would."""
        rows = self.is_member & np.isfinite(outcome)
        if not rows.any():
            return True
        error = np.sqrt(np.mean((outcome - self.predictions)[rows] ** 2))
        return not (error > _MISMATCH * self.usual_error and error > outcome[rows].std())


def rule_regression(
    model: RuleRegressor, frame: pd.DataFrame, rule: int, among: Mask
) -> RuleRegression:
    learned, encoder, features = model.result_, model._encoder, model._encode(frame)
    if rule not in range(learned.n_rules):
        raise InputError(f"There is no rule {rule!r}. Choose from 0 to {learned.n_rules - 1}.")
    is_member = among & (model._route(features) == rule)
    if not is_member.any():
        raise InputError(f"No row follows rule {rule}. Choose another rule, or other rows.")
    own = features[is_member]
    in_use = np.ptp(own, axis=0) > 0
    for source in np.unique(encoder.sources[in_use]):
        levels = np.flatnonzero(in_use & encoder.is_indicator & (encoder.sources == source))
        if len(levels) and (own[:, levels].sum(axis=1) == 1).all():
            in_use[levels[0]] = False  # The baseline, which the intercept stands for.
    names = learned.feature_names
    reach = np.abs(learned.coef[int(rule)]) * own.std(axis=0) * in_use * ~encoder.is_indicator
    return RuleRegression(
        is_member=is_member,
        regressors={names[place]: features[:, place] for place in np.flatnonzero(in_use)},
        strongest=names[int(reach.argmax())] if reach.any() else None,
        predictions=model._evaluate(features)[0],
        usual_error=float(np.fmax(learned.held_out_rmse, learned.rule_rmse[int(rule)])),
    )
