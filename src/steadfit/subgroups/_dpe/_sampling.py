"""Which rows a member trains on, and in what order."""

import numpy as np

from steadfit._core.types import Ints
from steadfit.subgroups._cells import members_of


def balanced_subset(cells: Ints, bootstrap: bool, rng: np.random.Generator) -> Ints:
    """As many rows from every cell as the smallest cell has."""
    by_cell = members_of(cells)
    size = min(map(len, by_cell))
    return np.concatenate([rng.choice(rows, size, replace=bootstrap) for rows in by_cell])


def shuffled_batches(subset: Ints, epochs: int, batch_size: int, rng: np.random.Generator) -> Ints:
    """Epochs × steps × rows. A last, short batch is left out unless it is the only one."""
    batch_size = min(batch_size, len(subset))
    steps = len(subset) // batch_size
    orders = rng.permuted(np.tile(subset, (epochs, 1)), axis=1)
    return orders[:, : steps * batch_size].reshape(epochs, steps, batch_size)
