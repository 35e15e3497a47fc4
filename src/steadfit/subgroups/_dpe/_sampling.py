"""Which rows a member trains on, and in what order."""

import numpy as np

from steadfit._core.types import Ints


def cell_codes(codes: Ints, groups: Ints | None) -> Ints:
    """Number the non-empty cells of class × group, or the classes when there are no groups."""
    keys = codes[:, None] if groups is None else np.column_stack([codes, groups])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def balanced_subset(cells: Ints, bootstrap: bool, rng: np.random.Generator) -> Ints:
    """As many rows from every cell as the smallest cell has."""
    sizes = np.bincount(cells)
    by_cell = np.split(np.argsort(cells, kind="stable"), np.cumsum(sizes)[:-1])
    return np.concatenate([rng.choice(rows, sizes.min(), replace=bootstrap) for rows in by_cell])


def shuffled_batches(subset: Ints, epochs: int, batch_size: int, rng: np.random.Generator) -> Ints:
    """Epochs × steps × rows. A last, short batch is left out unless it is the only one."""
    batch_size = min(batch_size, len(subset))
    steps = len(subset) // batch_size
    orders = rng.permuted(np.tile(subset, (epochs, 1)), axis=1)
    return orders[:, : steps * batch_size].reshape(epochs, steps, batch_size)
