"""From sets of units and their refits to results that speak of the user's own rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit.influence._findings import Verdict
from steadfit.influence._models._fit import Estimate
from steadfit.influence._models._instrumental import TwoStageLeastSquares
from steadfit.influence._models._variance import ONE_WAY_FALLBACK, estimate_changes
from steadfit.influence._result import Curve, Finding, Move, Scatter, Status
from steadfit.influence._search._state import Candidate, refit
from steadfit.influence._setup import Setup

_SECONDS_FOR_CURVE = 0.3


def figures(estimate: Estimate, alpha: float, null: float) -> dict[str, Any]:
    return {
        "estimate": estimate.value,
        "std_error": estimate.std_error,
        "p_value": estimate.p_value(null),
        "conf_int": estimate.interval(alpha),
        "n_obs": estimate.n_obs,
    }


def no_move_error(term: str) -> InputError:
    return InputError(
        f"No removal of that size was found that leaves `{term}` identified. Choose a smaller k."
    )


def redundant_columns_note(names: Sequence[str]) -> str:
    return f"Redundant columns left out: {', '.join(f'`{name}`' for name in names)}."


@dataclass(frozen=True)
class Presenter:
    setup: Setup
    index: pd.Index
    alpha: float
    null: float

    def finding(self, verdict: Verdict) -> Finding:
        bound = verdict.certificate.lower_bound
        exhausted = bound >= self.setup.model.problem.n_units
        status: Status = "found" if verdict.best else "impossible" if exhausted else "not_found"
        return Finding(
            **self._removal(verdict),
            status=status,
            lower_bound=int(bound),
            proof=verdict.certificate.method,
        )

    def move(self, verdict: Verdict, direction: Literal["decrease", "increase"]) -> Move:
        best = verdict.best
        if best is None:
            raise no_move_error(self.setup.quantity.name)
        return Move(
            **self._removal(verdict),
            direction=direction,
            change=best.estimate.value - self.setup.fit.estimate.value,
            is_optimal=bool(verdict.certificate.method) or self._is_best_row(best, direction),
        )

    def scatter(self) -> Scatter:
        is_on_link_scale = self.setup.fit.linear.means is not None
        return Scatter(
            self.setup.design.record.kept, *self.setup.fit.partialled(), is_on_link_scale
        )

    def curve(self, found: list[Candidate], side: int) -> Curve:
        """Refits through the sets found. Between two, the better of growing one and cutting one."""
        model, fit = self.setup.model, self.setup.fit
        towards = [each for each in found if side * (each.estimate.value - fit.estimate.value) < 0]
        towards.sort(key=lambda each: each.size)
        points = {0: fit.estimate} | {each.size: each.estimate for each in towards}
        order = np.argsort(side * estimate_changes(fit, model.problem), kind="stable")
        largest = max(points) or max(len(order) // 20, 1)
        count = int(np.clip(_SECONDS_FOR_CURVE / model.refit_cost / 2, 0, 30))
        for size in set(np.linspace(0, largest, count + 2, dtype=int).tolist()) - set(points):
            below = [each.removed[order] for each in towards if each.size < size][-1:]
            above = [each.removed[order] for each in towards if each.size > size][:1]
            refits = []
            for first in [above, above + below] if below else [above]:
                removed = np.zeros(len(order), dtype=bool)
                ranking = np.lexsort([np.arange(len(order)), *(~members for members in first)])
                removed[order[ranking[:size]]] = True
                if between := refit(model, removed):
                    refits.append(between.estimate)
            if refits:
                points[size] = min(refits, key=lambda estimate: side * estimate.value)
        sizes = sorted(points)
        lower, upper = np.array([points[size].interval(self.alpha) for size in sizes]).T
        estimates = np.array([points[size].value for size in sizes])
        return Curve(np.array(sizes), estimates, lower, upper)

    def _is_best_row(self, best: Candidate, direction: str) -> bool:
        """Whether exact leave-one-out changes show that no other single row goes further."""
        model = self.setup.model
        if best.size > 1 or model.problem.units is not None or not model.has_exact_updates:
            return False
        changes = estimate_changes(self.setup.fit, model.problem)
        moves = changes if direction == "increase" else -changes
        return bool(moves[best.removed][0] >= moves.max() - 1e-9 * np.abs(moves).max())

    def _removal(self, verdict: Verdict) -> dict[str, Any]:
        design, best, notes = self.setup.design, verdict.best, verdict.notes
        if best is None:
            units: list[Any] | None = [] if design.units else None
            return {
                "size": None,
                "rows": np.arange(0),
                "labels": [],
                "units": units,
                "notes": notes,
            }
        rows = design.record.kept[self.setup.model.problem.rows_of(best.removed)]
        stranded = self.setup.fit.estimate.n_obs - len(rows) - best.estimate.n_obs
        if stranded:
            notes += (
                f"The refit also leaves out {stranded:,} more, which the effects fit exactly.",
            )
        if best.estimate.std_error == 0:
            notes += ("The rows that stay are fitted exactly, so the standard error is zero.",)
        if best.estimate.is_one_way_fallback:
            notes += (ONE_WAY_FALLBACK,)
        strength = destroyed = None
        model, before = self.setup.model, self.setup.first_stage
        if isinstance(model, TwoStageLeastSquares) and before:
            keep = ~model.problem.rows_of(best.removed)
            after = model.first_stage(keep)
            strength = after.f_statistic
            destroyed = before.is_destroyed_in(after, model.problem.weights * keep)
        return {
            "first_stage_f": strength,
            "first_stage_destroyed": destroyed,
            "fixed_residuals": verdict.fixed_residuals,
            "size": best.size,
            "rows": rows,
            "labels": self.index[rows].tolist(),
            "units": pd.Index(design.units.labels)[best.removed].tolist() if design.units else None,
            "notes": notes,
            **figures(best.estimate, self.alpha, self.null),
        }
