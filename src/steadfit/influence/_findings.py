"""Searches and proofs, joined into the three conclusions that a removal can overturn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from steadfit._core.types import Progress
from steadfit.influence._models._fit import Fit, Model
from steadfit.influence._models._instrumental import TwoStageLeastSquares
from steadfit.influence._proofs._certificate import Certificate
from steadfit.influence._proofs._prove import after_search, before_search
from steadfit.influence._proofs._refits import every_refit
from steadfit.influence._result import FixedResiduals
from steadfit.influence._search._goal import Goal
from steadfit.influence._search._searcher import Searcher
from steadfit.influence._search._state import Candidate


@dataclass(frozen=True)
class Verdict:
    """The best set found for one goal, if any, and what is proven about smaller ones."""

    best: Candidate | None
    certificate: Certificate
    notes: tuple[str, ...] = ()
    fixed_residuals: FixedResiduals | None = None


@dataclass(frozen=True)
class Investigation:
    """Each conclusion is worked out once, on first use, and may build on the others."""

    model: Model
    fit: Fit
    alpha: float
    null: float
    effort: float
    rng: np.random.Generator
    progress: Progress

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.model, self.fit, self.effort, self.rng, self.progress)

    @property
    def side(self) -> int:
        return -1 if self.fit.estimate.value < self.null else 1

    @cached_property
    def sign_flip(self) -> Verdict:
        goal = Goal(self.side, "estimate", self.alpha, self.null)
        return self._exact_fit or self._no_sign or self._settle(goal, "Sign flip")

    @cached_property
    def significant_reversal(self) -> Verdict:
        return self._exact_fit or self._no_sign or self._far_side

    @cached_property
    def significance_change(self) -> Verdict:
        if self._exact_fit:
            return self._exact_fit
        if self.fit.estimate.p_value(self.null) < self.alpha:
            return self._settle(Goal(self.side, "near", self.alpha, self.null), "Significance")
        # An insignificant estimate can become significant with either sign.
        same = self._settle(Goal(-self.side, "far", self.alpha, self.null), "Significance")
        opposite = self._far_side
        weaker = min(same.certificate, opposite.certificate, key=lambda each: each.lower_bound)
        if opposite.best and (not same.best or opposite.best.size < same.best.size):
            note = "It becomes significant with the opposite sign."
            notes = opposite.notes if self._no_sign else (note, *opposite.notes)
            return replace(opposite, certificate=weaker, notes=notes)
        return replace(same, certificate=weaker)

    def reconciled(self, verdicts: dict[str, Verdict]) -> dict[str, Verdict]:
        """A set found for one goal may meet another, and with fewer units than its own search."""
        goals = {"sign_flip": Goal(self.side, "estimate", self.alpha, self.null)}
        if self.fit.estimate.p_value(self.null) < self.alpha:
            goals["significance_change"] = Goal(self.side, "near", self.alpha, self.null)
        verdicts = dict(verdicts)
        for name in [] if self._no_sign else [name for name in goals if name in verdicts]:
            for other in list(verdicts.values()):
                own, rival = verdicts[name], other.best
                is_smaller = rival and (not own.best or rival.size < own.best.size)
                if rival and is_smaller and goals[name].is_met(rival.estimate):
                    best = self._trimmed(goals[name], own.certificate.lower_bound, rival)
                    verdicts[name] = replace(own, best=best, fixed_residuals=other.fixed_residuals)
        return verdicts

    def _trimmed(self, goal: Goal, lower_bound: int, found: Candidate) -> Candidate:
        units, stage = np.flatnonzero(found.removed), "Comparing the findings"
        trimmed = self.searcher.trim(goal, stage, lower_bound, units) or found
        return self.searcher.polish(goal, stage, trimmed)

    def furthest(self, side: int, size: int, stage: str) -> Verdict:
        """The set of `size` units found to push the estimate furthest away from `side`."""
        if every := self._every_refit(size):
            best = min(every, key=lambda each: side * each.estimate.value)
            return Verdict(best, Certificate(method="refitting every set"))
        return Verdict(self.searcher.furthest(side, size, stage), Certificate())

    @cached_property
    def _every_refit(self) -> Callable[[int], list[Candidate]]:
        """Both directions read the same refits."""
        return cache(partial(every_refit, self.model, effort=self.effort))

    @cached_property
    def _far_side(self) -> Verdict:
        # A significant opposite sign is an opposite sign, so the sign's bound carries over.
        known = Certificate() if self._no_sign else self.sign_flip.certificate
        goal = Goal(self.side, "far", self.alpha, self.null)
        return self._settle(goal, "Significant reversal", replace(known, witness=None))

    @cached_property
    def _exact_fit(self) -> Verdict | None:
        if self.fit.linear.residuals.any():
            return None
        return self._impossible(
            "the exact fit",
            "The outcome is constant or fitted exactly, so every removal gives the same estimate.",
        )

    @cached_property
    def _no_sign(self) -> Verdict | None:
        if self.fit.estimate.value != self.null:
            return None
        return self._impossible(
            "definition", f"The estimate is exactly {self.null:g}, so it has no sign to overturn."
        )

    def _impossible(self, method: str, note: str) -> Verdict:
        return Verdict(None, Certificate(self.model.problem.n_units, method), (note,))

    def _flips_of_a_stage(self, goal: Goal, stage: str) -> Iterator[Candidate | None]:
        """A ratio also flips through infinity, which no search that lowers it would find."""
        if not isinstance(self.model, TwoStageLeastSquares):
            return
        for factor in self.model.sign_factors(goal.null):
            fit = factor.fit(self.fit.linear.keep)
            searcher = Searcher(factor, fit, self.effort / 2, self.rng, self.progress)
            if found := searcher.smallest(Goal(int(np.sign(fit.estimate.value))), stage, 1, None):
                yield self.searcher.trim(goal, stage, 1, np.flatnonzero(found.removed))

    def _settle(self, goal: Goal, stage: str, known: Certificate | None = None) -> Verdict:
        n_units = self.model.problem.n_units
        certificate = known or before_search(self.model, goal)
        if certificate.lower_bound >= n_units:
            return Verdict(None, certificate)
        best = self.searcher.smallest(goal, stage, certificate.lower_bound, certificate.witness)
        if goal.edge == "estimate":
            rivals = filter(None, [best, *self._flips_of_a_stage(goal, stage)])
            best = min(rivals, key=lambda each: each.size, default=None)
        upper = best.size if best else n_units
        if certificate.lower_bound < upper:
            self.progress(f"{stage}: proof", 0, 1)
            certificate = replace(certificate, witness=None)
            certificate = after_search(self.model, self.fit, goal, certificate, upper, self.effort)
            self.progress(f"{stage}: proof", 1, 1)
            if certificate.witness is not None:
                rival = self.searcher.trim(
                    goal, stage, certificate.lower_bound, certificate.witness
                )
                best = rival if rival and rival.size < upper else best
        best = best and self.searcher.unmask(goal, stage, certificate.lower_bound, best)
        best = best and self.searcher.polish(goal, stage, best)
        if best and best.size == 1 and not certificate.method:
            certificate = Certificate(1, "the fact that no set is smaller than one")
        return Verdict(best, certificate)
