"""The spaces in which prototypes live: principal axes of the columns, or of a kernel map."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh
from sklearn.preprocessing import normalize

BLOCK_ROWS = 2048
MAX_WIDTH = 768
SHAPE_WIDTH = 512


def row_blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS))


@dataclass(frozen=True)
class Space:
    """Standardise columns, take Gaussian similarities to any landmarks, then project."""

    centre: np.ndarray
    scale: np.ndarray
    landmarks: np.ndarray | None = None
    basis: np.ndarray | None = None
    origin: np.ndarray | None = None

    def transform(self, features: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        width = len(self.centre) if self.basis is None else self.basis.shape[1]
        points: np.ndarray = np.empty((len(features), width), dtype)
        for block in row_blocks(len(features)):
            rows = (features[block] - self.centre) * self.scale
            if self.landmarks is not None:
                rows = _similarities(rows, self.landmarks)
            if self.basis is not None:
                rows = rows @ self.basis
            points[block] = rows if self.origin is None else rows - self.origin
        return points


def linear_space(features: np.ndarray) -> Space:
    return _on_principal_axes(_standardised(features), features, 1e-10)


def kernel_space(features: np.ndarray, landmarks: np.ndarray, sharpness: float) -> Space:
    """Nyström's map for exp(−sharpness · mean squared difference of the standardised columns)."""
    standard = _standardised(features)
    standard = replace(standard, scale=standard.scale * sharpness**0.5)
    landmarks = standard.transform(landmarks)
    values, vectors = eigh(_similarities(landmarks, landmarks), driver="evd")
    kept = values > 1e-7 * values[-1]
    basis = vectors[:, kept] / np.sqrt(values[kept])
    # Narrower axes would cost time, and the weakest penalty would still silence them.
    return _on_principal_axes(replace(standard, landmarks=landmarks, basis=basis), features, 1e-6)


def row_shapes(space: Space, features: np.ndarray) -> np.ndarray:
    """Embeddings without their length, on the leading axes of a linear space.

    A short row has low margins, and would pass for a minority's. Columns count from their least
    value, in their own spread, so that units do not matter. The variances sum to one.
    """
    assert space.basis is not None
    axes = space.basis[:, :SHAPE_WIDTH].astype(np.float32)
    shapes = np.empty((len(features), axes.shape[1]), np.float32)
    least = features.min(axis=0)
    for block in row_blocks(len(features)):
        rows = ((features[block] - least) * space.scale).astype(np.float32)
        shapes[block] = normalize(rows) @ axes
    shapes = normalize(shapes - shapes.mean(axis=0))
    shapes -= shapes.mean(axis=0)
    return shapes / max(float(shapes.var(axis=0).sum()) ** 0.5, 1e-12)


def _similarities(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = (rows**2).sum(axis=1)[:, None] - 2 * rows @ others.T + (others**2).sum(axis=1)
    return np.exp(-np.clip(distances, 0, 50))


def _standardised(features: np.ndarray) -> Space:
    centre = features.mean(axis=0, dtype=np.float64)
    squares = sum(((features[b] - centre) ** 2).sum(axis=0) for b in row_blocks(len(features)))
    variances = np.asarray(squares) / len(features)
    varies = (features.max(axis=0) > features.min(axis=0)) & (variances > 0)
    scale = np.zeros(len(centre))
    scale[varies] = (variances[varies] * varies.sum()) ** -0.5
    return Space(centre, scale)


def _on_principal_axes(space: Space, features: np.ndarray, least_variance: float) -> Space:
    """Centred, uncorrelated axes, widest first, whose variances sum to one."""
    n_rows, width = len(features), space.transform(features[:1]).shape[1]
    if n_rows < width:
        points = space.transform(features)
        mean = points.mean(axis=0)
        _, singular, axes = np.linalg.svd(points - mean, full_matrices=False)
        variances, axes = singular**2 / n_rows, axes.T
    else:
        mean, moments = np.zeros(width), np.zeros((width, width))
        for block in row_blocks(n_rows):
            points = space.transform(features[block])
            mean += points.sum(axis=0) / n_rows
            moments += points.T @ points
        variances, axes = eigh(moments / n_rows - np.outer(mean, mean), driver="evd")
        variances, axes = variances[::-1], axes[:, ::-1]
    kept = int(np.clip((variances > least_variance * variances.sum()).sum(), 1, MAX_WIDTH))
    axes = np.ascontiguousarray(axes[:, :kept]) / (
        variances.sum() ** 0.5 if variances[0] > 0 else 1
    )
    basis = axes if space.basis is None else space.basis @ axes
    return replace(space, basis=basis, origin=mean @ axes)
