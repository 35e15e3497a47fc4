"""Refitted removals, and the budget of refits that a search may spend."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit._core.errors import ConvergenceError, IdentificationError
from steadfit._core.types import Floats, Ints, Mask
from steadfit.influence._models._fit import Estimate, Fit, Model
from steadfit.influence._models._problem import Problem
from steadfit.influence._search._goal import Goal


@dataclass(frozen=True, eq=False)
class Candidate:
    """A removal and its refit, light enough to keep."""

    removed: Mask
    estimate: Estimate

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.removed))


@dataclass(frozen=True, eq=False)
class State:
    """A removal with what its refit predicts about every unit."""

    removed: Mask
    fit: Fit
    goal: Goal
    problem: Problem

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.removed))

    @cached_property
    def margin(self) -> float:
        return self.goal.margin(self.fit.estimate)

    @property
    def is_met(self) -> bool:
        return self.goal.is_met(self.fit.estimate)

    @cached_property
    def changes(self) -> Floats:
        return self.goal.changes(self.fit, self.problem)

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.removed, self.fit.estimate)

    def best_toggles(self, among: Mask, count: int) -> Ints:
        """The units in `among` whose toggle lowers the margin most, best first."""
        units = np.flatnonzero(among)
        if count < len(units):
            units = np.sort(units[np.argpartition(self.changes[units], count)[:count]])
        return units[np.argsort(self.changes[units], kind="stable")]


def refit(model: Model, removed: Mask) -> Fit | None:
    """The model without these units, or None where it has no answer; that overturns nothing."""
    if removed.all():
        return None
    try:
        return model.fit(~model.problem.rows_of(removed))
    except (IdentificationError, ConvergenceError, np.linalg.LinAlgError):
        return None


@dataclass
class Refitter:
    """Refits a model for one goal, and counts the refits that are left."""

    model: Model
    goal: Goal
    budget: int
    on_refit: Callable[[], None] = lambda: None

    def state_of(self, fit: Fit, removed: Mask | None = None) -> State:
        problem = self.model.problem
        if removed is None:
            removed = np.zeros(problem.n_units, dtype=bool)
        return State(removed, fit, self.goal, problem)

    def visit(self, removed: Mask) -> State | None:
        self.budget -= 1
        self.on_refit()
        fit = refit(self.model, removed)
        if fit is None or not self.goal.admits(fit.estimate):
            return None
        return self.state_of(fit, removed)

    def toggle(self, state: State, *units: Ints) -> State | None:
        removed = state.removed.copy()
        removed[np.concatenate(units)] ^= True
        return self.visit(removed)

    def remove(self, units: Ints) -> State | None:
        removed = np.zeros(self.model.problem.n_units, dtype=bool)
        removed[units] = True
        return self.visit(removed)
