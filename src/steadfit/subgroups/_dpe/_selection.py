"""The choice of the epoch that a member is taken from."""

import numpy as np

from steadfit._core.types import Ints
from steadfit.subgroups._dpe._rows import row_blocks, unit_length


def nearest_classes(rows: np.ndarray, history: np.ndarray) -> Ints:
    """Rows × epochs: the class predicted by each epoch's prototypes, in one pass over the rows."""
    epochs, n_classes, width = history.shape
    prototypes = unit_length(history).reshape(-1, width).astype(rows.dtype)
    predictions = np.empty((len(rows), epochs), dtype=np.intp)
    for block in row_blocks(len(rows), len(prototypes)):
        cosines = rows[block] @ prototypes.T
        predictions[block] = cosines.reshape(-1, epochs, n_classes).argmax(axis=2)
    return predictions


def best_epoch(predictions: Ints, codes: Ints, cells: Ints) -> int:
    """The epoch whose worst cell is most accurate; the latest, of several."""
    sizes = np.bincount(cells)
    worst = np.array([(np.bincount(cells, made == codes) / sizes).min() for made in predictions.T])
    return int(np.flatnonzero(worst == worst.max())[-1])
