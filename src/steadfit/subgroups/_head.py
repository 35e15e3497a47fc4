"""What the estimator needs of a fitted ensemble of prototypes. Heads are NumPy only."""

from typing import Any, Protocol

import numpy as np

from steadfit._core.types import Floats


class Head(Protocol):
    @property
    def prototypes(self) -> np.ndarray:
        """Members × classes × width, in the space of `embed`."""

    def embed(self, features: np.ndarray) -> np.ndarray:
        """The rows as the prototypes see them."""

    def predict_proba(self, features: np.ndarray) -> Floats:
        """The mean of the members' probabilities, computed in blocks of rows."""

    def state(self) -> dict[str, Any]:
        """Nested dicts and lists of arrays and JSON values, from which `from_state` rebuilds it."""
