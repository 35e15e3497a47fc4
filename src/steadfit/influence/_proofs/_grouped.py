"""The bound for a model with a categorical: a knapsack for its groups, and norms for the rest."""

import numpy as np

from steadfit._core.types import Floats
from steadfit.influence._proofs._geometry import Geometry
from steadfit.influence._proofs._knapsack import Batch, batches, best_split
from steadfit.influence._proofs._sums import first_reaching, lengths, top_sums

_MAX_SIZE_WITH_CONTROLS = 600


def grouped_bound(geometry: Geometry, most: int, work: float) -> int:
    """A lower bound on the units that flip the sign, of at most `most` + 1."""
    if geometry.units is None:
        return first_reaching(grouped_losses(geometry, most, work), geometry.needed)
    rows_held = top_sums(np.bincount(geometry.units).astype(float), most).astype(int)
    rows = first_reaching(grouped_losses(geometry, int(rows_held[-1]), work), geometry.needed)
    return int(np.searchsorted(rows_held, rows))


def grouped_losses(geometry: Geometry, most: int, work: float) -> Floats:
    """The most that k rows can take from x′y, for k from 0 until it may be enough."""
    assert geometry.groups is not None
    parts = list(batches(geometry.groups, geometry.root_weights, most))
    losses = best_split([part.product_loss(geometry.x, geometry.y) for part in parts], most, work)
    if not len(geometry.basis):
        return losses
    most = min(first_reaching(losses, geometry.needed) - 1, _MAX_SIZE_WITH_CONTROLS)
    parts = [Batch(part.rows, part.root_weights, most) for part in parts]
    through_controls = _through_controls(geometry, parts, most, work)
    return losses[: len(through_controls)] + through_controls


def _through_controls(geometry: Geometry, parts: list[Batch], most: int, work: float) -> Floats:
    """a′(I − M)⁻¹b ≤ ‖c‖² / (1 − ‖M‖), where c is to the blend u what a is to x.

    Each of c and M is a sum over the rows removed, plus a part from the shifted group means.
    """
    basis = geometry.basis
    reaches = [(part, part.basis_reach(basis, work / (4 * len(geometry.x)))) for part in parts]
    shifted = best_split([reach**2 / part.weight_left for part, reach in reaches], most, work)
    room = 1 - shifted - lengths(basis, most, work / 2, outer=True)
    most = first_reaching(-room, -geometry.least_room) - 1
    blend = geometry.blend(most)[0]
    tables = [reach * np.maximum(*part.reach(blend)) / part.weight_left for part, reach in reaches]
    length = lengths(basis * blend, most, work / 2)
    length += best_split([table[:, : most + 1] for table in tables], most, work)
    return (length**2 + geometry.tolerance) / room[: most + 1]
