"""The fitted ensemble: one prototype per class and member, and a softmax of distances."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from steadfit._core.types import Floats
from steadfit.subgroups._adaptive._space import Space, row_blocks


@dataclass(frozen=True)
class AdaptiveHead:
    """A member gives softmax(−sharpness · ‖embed(x) − prototype‖²); the head gives their mean.

    Probabilities are calibrated on held-out rows *for balanced classes*: multiply them by class
    shares, and normalise, to get those of another population. `strength` is the correction that
    was applied for minorities, and zero means none.
    """

    space: Space
    prototypes: np.ndarray
    sharpness: float
    strength: float

    @classmethod
    def from_linear(
        cls, space: Space, slopes: Floats, offsets: Floats, class_means: Floats, strength: float
    ) -> Self:
        """The prototypes that give the logits `slopes @ point + offsets`, member by member.

        Softmax leaves their common position and their scale free, so both are set to match the
        class means. The offsets become heights along one more axis, on which rows lie at zero.
        """
        middle = class_means.mean(axis=0)
        slopes = slopes - slopes.mean(axis=1, keepdims=True)
        spread = np.linalg.norm(class_means - middle)
        steepness = np.linalg.norm(slopes) / len(slopes) ** 0.5
        sharpness = float(steepness / spread / 2) if min(spread, steepness) > 1e-9 else 1.0
        positions = middle + slopes / (2 * sharpness)
        lift = -offsets / sharpness - (positions**2).sum(axis=2)
        heights = np.sqrt(lift - lift.min(axis=1, keepdims=True))
        return cls(space, np.dstack([positions, heights]), sharpness, float(strength))

    def embed(self, features: np.ndarray) -> np.ndarray:
        return np.pad(self.space.transform(features), ((0, 0), (0, 1)))

    def predict_proba(self, features: np.ndarray) -> Floats:
        n_members, n_classes, width = self.prototypes.shape
        flat = self.prototypes.reshape(-1, width)
        probabilities = np.empty((len(features), n_classes))
        for block in row_blocks(len(features)):
            # A row's own length is common to all classes, and would only cost precision.
            closeness = 2 * self.embed(features[block]) @ flat.T - (flat**2).sum(axis=1)
            logits = self.sharpness * closeness.reshape(-1, n_members, n_classes)
            probabilities[block] = softmax(logits, axis=2).mean(axis=1)
        return probabilities

    def state(self) -> dict[str, Any]:
        return {**vars(self), "space": dict(vars(self.space))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{**state, "space": Space(**state["space"])})
