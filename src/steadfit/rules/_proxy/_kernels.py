"""Compiled prediction, a cache-sized block of rows at a time. No result depends on the batch."""

import numpy as np

from steadfit._core.jit import compiled
from steadfit.rules._proxy._network import SOFT_LIMIT, Array
from steadfit.rules._proxy._tile import LANES, TILE, keep_smallest, write_units

_ZERO, _HALF, _ONE, _LIMIT, _NO_FLOOR = np.array([0, 0.5, 1, SOFT_LIMIT, -np.inf], np.float32)
_CACHE_LINE = 16


def tiled(weights: Array, bias: Array) -> Array:
    """A layer in the order of its tiles. Copies of the last unit fill the last tile."""
    layer = np.pad(np.vstack([weights, bias]), ((0, 0), (0, -len(bias) % TILE)), mode="edge")
    return layer.reshape(len(layer), -1, TILE).swapaxes(0, 1).astype(np.float32).ravel()


def scratch(size: int) -> Array:
    """Two blocks of `size` values a row. Loads across cache lines would halve the speed."""
    length = 2 * (size + TILE) * LANES
    memory = np.zeros(length + _CACHE_LINE, np.float32)
    start = -memory.ctypes.data // memory.itemsize % _CACHE_LINE
    return memory[start : start + length].reshape(2, -1, LANES)


@compiled()
def add_coefficients(
    design: Array,
    scaling: Array,
    bins: Array,
    waves: Array,
    weights: Array,
    sizes: Array,
    blocks: Array,
    total: Array,
) -> None:
    """Add one network's ŵ(x) to `total`. A plain network has no scaling, bins or waves."""
    n_columns = design.shape[1] - 1
    damping = np.empty((n_columns + 1, LANES), np.float32)
    for column in range(n_columns + 1):
        for lane in range(LANES):
            damping[column, lane] = _ONE
    for first in range(0, len(design), LANES):
        n_rows = min(LANES, len(design) - first)
        inputs, outputs = blocks[0], blocks[1]
        for lane in range(n_rows):
            for column in range(n_columns):
                inputs[column, lane] = outputs[column, lane] = design[first + lane, column]
        for column in range(len(scaling)):
            centre, scale = scaling[column, 0], scaling[column, 1]
            for lane in range(n_rows):
                scaled = (outputs[column, lane] - centre) / scale
                fade = _ONE / np.sqrt(_ONE + (scaled / _LIMIT) * (scaled / _LIMIT))
                damping[column, lane], inputs[column, lane] = fade, scaled * fade
        unit = n_columns
        for column in range(len(bins)):
            for index in range(bins.shape[1]):
                edge, steepness = bins[column, index, 0], bins[column, index, 1]
                for lane in range(n_rows):
                    inputs[unit, lane] = min(
                        max((outputs[column, lane] - edge) * steepness, _ZERO), _ONE
                    )
                unit += 1
        for column in range(len(waves)):
            for index in range(waves.shape[1]):
                frequency, phase = waves[column, index, 0], waves[column, index, 1]
                for lane in range(n_rows):
                    turns = inputs[column, lane] * frequency + phase
                    turns -= np.rint(turns)
                    inputs[unit, lane] = turns * (_HALF - abs(turns))
                unit += 1
        start = 0
        for layer in range(len(sizes) - 1):
            floor = _ZERO if layer < len(sizes) - 2 else _NO_FLOOR
            for unit in range(0, sizes[layer + 1], TILE):
                write_units(weights, start, inputs, sizes[layer], outputs, unit, floor)
                start += (sizes[layer] + 1) * TILE
            inputs, outputs = outputs, inputs
        for lane in range(n_rows):
            for column in range(n_columns + 1):
                total[first + lane, column] += inputs[column, lane] * damping[column, lane]


@compiled()
def find_nearest(
    features: Array, values: Array, codebook: Array, n_rules: int, blocks: Array, routes: Array
) -> None:
    """Each row's line with the smallest gap. The codebook maps (x, value) to the gaps."""
    n_features = features.shape[1]
    inputs = blocks[0]
    smallest, nearest = np.empty(LANES, np.float32), np.empty(LANES, np.int32)
    for first in range(0, len(features), LANES):
        n_rows = min(LANES, len(features) - first)
        for lane in range(n_rows):
            for column in range(n_features):
                inputs[column, lane] = features[first + lane, column]
            inputs[n_features, lane] = values[first + lane]
            smallest[lane], nearest[lane] = np.inf, 0
        for rule in range(0, n_rules, TILE):
            start = rule * (n_features + 2)
            keep_smallest(codebook, start, inputs, n_features + 1, smallest, nearest, rule)
        for lane in range(n_rows):
            routes[first + lane] = nearest[lane]
