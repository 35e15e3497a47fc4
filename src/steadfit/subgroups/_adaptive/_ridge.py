"""Weighted ridge regression, scored on each row without that row."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from steadfit._core.types import Floats
from steadfit.subgroups._adaptive._space import row_blocks


class LeaveOneOutRidge:
    """Factorised once, so that each further target costs two matrix products."""

    def __init__(self, points: np.ndarray, weights: Floats, penalty: float) -> None:
        self.shares = (weights / weights.sum())[:, None]
        mean = (self.shares.T.astype(points.dtype) @ points).astype(np.float64)
        moments = penalty * np.eye(points.shape[1])
        for block in row_blocks(len(points)):
            rows = (points[block] - mean) * np.sqrt(self.shares[block])
            moments += rows.T @ rows
        whitener = solve_triangular(cholesky(moments), np.eye(len(moments)))
        self.whitened = (points - mean.astype(points.dtype)) @ whitener.astype(points.dtype)
        lengths = np.einsum("ij,ij->i", self.whitened, self.whitened)[:, None]
        self.leverage = np.minimum(self.shares * (lengths + 1), 0.999)

    def predict(self, targets: Floats) -> Floats:
        """Rows × targets, in and out."""
        mean = self.shares.T @ targets
        pull = (self.shares * (targets - mean)).astype(self.whitened.dtype)
        fitted = mean + self.whitened @ (self.whitened.T @ pull)
        return targets - (targets - fitted) / (1 - self.leverage)
