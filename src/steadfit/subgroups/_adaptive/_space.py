"""The spaces in which prototypes live: standardised columns, or a kernel map of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

BLOCK_ROWS = 2048


def row_blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS))


@dataclass(frozen=True)
class Space:
    """Standardise columns; take Gaussian similarities to any landmarks; project on any basis."""

    centre: np.ndarray
    scale: np.ndarray
    landmarks: np.ndarray | None = None
    basis: np.ndarray | None = None

    @property
    def width(self) -> int:
        return len(self.centre) if self.basis is None else self.basis.shape[1]

    def transform(self, features: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        points: np.ndarray = np.empty((len(features), self.width), dtype)
        for block in row_blocks(len(features)):
            rows = (features[block] - self.centre) * self.scale
            if self.landmarks is not None:
                rows = np.exp(-squared_distances(rows, self.landmarks))
            points[block] = rows if self.basis is None else rows @ self.basis
        return points


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (rows**2).sum(axis=1)[:, None] - 2 * rows @ others.T + (others**2).sum(axis=1)


def standard_space(features: np.ndarray) -> Space:
    """Centred columns of equal spread, scaled so that a row's mean squared length is one."""
    centre = features.mean(axis=0, dtype=np.float64)
    squares = sum(((features[b] - centre) ** 2).sum(axis=0) for b in row_blocks(len(features)))
    varies = features.max(axis=0) > features.min(axis=0)
    scale = np.zeros(len(centre))
    scale[varies] = (np.asarray(squares)[varies] / len(features) * varies.sum()) ** -0.5
    return Space(centre, scale)


def kernel_space(standard: Space, landmarks: np.ndarray, sharpness: float) -> Space:
    """Nyström's map for the kernel exp(−sharpness · squared distance in the standard space)."""
    landmarks = standard.transform(landmarks) * sharpness**0.5
    values, vectors = eigh(np.exp(-squared_distances(landmarks, landmarks)))
    kept = values > 1e-6 * values[-1]
    basis = vectors[:, kept] / np.sqrt(values[kept])
    return Space(standard.centre, standard.scale * sharpness**0.5, landmarks, basis)
