"""The best certificate so far, and the refits that settle what a bound leaves in doubt."""

from steadfit._core.types import Ints
from steadfit.influence._models._fit import Model
from steadfit.influence._proofs._certificate import Certificate
from steadfit.influence._search._goal import Goal
from steadfit.influence._search._state import Refitter


class Ledger:
    def __init__(self, model: Model, goal: Goal, known: Certificate, upper: int, refits: int):
        self.certificate, self._upper = known, upper
        self._refitter = Refitter(model, goal, refits)

    @property
    def size(self) -> int:
        """The smallest size that is not yet ruled out."""
        return self.certificate.lower_bound

    @property
    def is_open(self) -> bool:
        return self.size < self._upper and self.certificate.witness is None

    @property
    def refits_left(self) -> int:
        return self._refitter.budget

    def raise_to(self, bound: int, method: str) -> None:
        if bound > self.size:
            self.certificate = Certificate(bound, method)

    def clears(self, sets: Ints) -> bool:
        """Whether refits show that no set meets the goal. One that does becomes the witness."""
        for units in sets:
            if self.refits_left <= 0:
                return False
            state = self._refitter.remove(units)
            if state is not None and state.is_met:
                self.certificate = Certificate(self.size, self.certificate.method, units)
                return False
        return True
