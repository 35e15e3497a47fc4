"""Rows as DPE sees them, made a block at a time."""

from collections.abc import Iterator

import numpy as np

from steadfit._core.types import Floats

_BLOCK_CELLS = 2**21
# JAX on a CPU shares the memory of an array so aligned, and copies any other.
_ALIGNMENT_BYTES = 64


def row_blocks(n_rows: int, cells_per_row: int) -> Iterator[slice]:
    step = max(_BLOCK_CELLS // cells_per_row, 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def unit_length(vectors: np.ndarray) -> Floats:
    """Along the last axis. A vector of zeros stays as it is."""
    vectors = np.asarray(vectors, dtype=np.float64)
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)


def directions(features: np.ndarray) -> Floats:
    """Each row standardised across its own dimensions, then brought to unit length."""
    rows = np.array(features, dtype=np.float64)
    # Squares cannot overflow after this, and a constant row centres to exactly zero.
    largest = np.abs(rows).max(axis=1, keepdims=True)
    rows /= np.where(largest > 0, largest, 1)
    rows -= rows.mean(axis=1, keepdims=True)
    return unit_length(rows)


def embed_rows(features: np.ndarray) -> np.ndarray:
    """`directions` in single precision, with no temporary as large as the input."""
    n_bytes = 4 * features.size
    memory = np.empty(n_bytes + _ALIGNMENT_BYTES, dtype=np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT_BYTES
    rows = memory[start : start + n_bytes].view(np.float32).reshape(features.shape)
    for block in row_blocks(*features.shape):
        rows[block] = directions(features[block])
    return rows
