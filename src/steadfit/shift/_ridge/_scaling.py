"""Standardisation that a few extreme cells cannot spoil."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.types import Floats

_TAIL_SHARE = 0.02
_LINEAR_WITHIN = 2.5


@dataclass(frozen=True, eq=False)
class Scaling:
    centre: Floats
    scale: Floats
    squeezes_tails: bool

    @classmethod
    def identity(cls, n_columns: int) -> "Scaling":
        return cls(np.zeros(n_columns), np.ones(n_columns), False)

    @classmethod
    def fit(cls, rows: Floats, *, squeezes_tails: bool) -> "Scaling":
        centre, scale = np.array([_centre_and_scale(column) for column in rows.T]).T
        return cls(centre.copy(), scale.copy(), squeezes_tails)

    def __call__(self, rows: Floats) -> Floats:
        scaled = rows - self.centre
        scaled /= self.scale
        if self.squeezes_tails:
            far = np.abs(scaled) > _LINEAR_WITHIN
            excess = np.abs(scaled[far]) - _LINEAR_WITHIN
            scaled[far] = np.copysign(_LINEAR_WITHIN + np.log1p(excess), scaled[far])
        return scaled


def _centre_and_scale(column: Floats) -> tuple[float, float]:
    least, low, high, most = np.quantile(column, [0, _TAIL_SHARE, 1 - _TAIL_SHARE, 1])
    if least == most:
        return least, 1.0
    if low == high or np.all((column == least) | (column == most)):
        # A standard deviation would put a rare category's rows far from all others.
        return column.mean(), (most - least) / 2
    clipped = np.clip(column, low, high)
    return clipped.mean(), clipped.std()
