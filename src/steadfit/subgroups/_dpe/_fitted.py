"""A fitted DPE ensemble. It needs NumPy only."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steadfit._core.errors import InputError
from steadfit._core.types import Floats
from steadfit.subgroups._dpe._rows import directions, embed_rows, row_blocks, unit_length


@dataclass(frozen=True, eq=False)
class DpeHead:
    """Predicts the mean over members of softmax(−|s| · ‖x/‖x‖ − p/‖p‖‖)."""

    raw_prototypes: np.ndarray  # members × classes × width, at the length that IPS acted on
    scales: np.ndarray  # s of each member
    epochs: np.ndarray  # the epoch that each member was taken from, counted from 1

    @property
    def prototypes(self) -> np.ndarray:
        return unit_length(self.raw_prototypes)

    def embed(self, features: np.ndarray) -> np.ndarray:
        return embed_rows(features)

    def predict_proba(self, features: np.ndarray) -> Floats:
        n_members, n_classes, width = self.raw_prototypes.shape
        prototypes = self.prototypes.reshape(-1, width)
        probabilities = np.empty((len(features), n_classes))
        for block in row_blocks(len(features), max(width, len(prototypes))):
            rows = directions(features[block])
            squared = (rows**2).sum(axis=1, keepdims=True) + 1 - 2 * rows @ prototypes.T
            distances = np.sqrt(np.maximum(squared, 0)).reshape(-1, n_members, n_classes)
            distances *= np.abs(self.scales)[:, None]
            odds = np.exp(distances.min(axis=2, keepdims=True) - distances)
            probabilities[block] = (odds / odds.sum(axis=2, keepdims=True)).mean(axis=1)
        return probabilities

    def state(self) -> dict[str, Any]:
        return {"raw_prototypes": self.raw_prototypes, "scales": self.scales, "epochs": self.epochs}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        prototypes, scales, epochs = (
            np.asarray(state[name]) for name in ("raw_prototypes", "scales", "epochs")
        )
        if prototypes.ndim != 3 or not scales.shape == epochs.shape == prototypes.shape[:1]:
            raise InputError(
                "The saved prototypes and their scales do not match. Fit and save the model again."
            )
        return cls(prototypes, scales, epochs)
