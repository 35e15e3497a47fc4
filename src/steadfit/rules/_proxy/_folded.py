"""The networks rearranged for prediction, with their gates folded into their weights."""

from collections.abc import Sequence

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.rules._proxy._kernels import add_coefficients, find_nearest, scratch, tiled
from steadfit.rules._proxy._network import Array, Arrays, column_gates


def _layers(network: Arrays, encoding: Arrays) -> list[tuple[Array, Array]]:
    """Weights and biases. The first layer takes x, then its bins, then its waves."""
    n_layers = sum(name.startswith("weights") for name in network)
    layers = [(network[f"weights{i}"], network[f"bias{i}"]) for i in range(n_layers)]
    if encoding:
        gates, width = column_gates(np, network, encoding), len(layers[0][1])
        from_bins = (network["from_bins"] * gates[1, :, None, None]).reshape(-1, width)
        from_waves = (network["from_waves"] * 16 * gates[2, :, None, None]).reshape(-1, width)
        layers[0] = (
            np.vstack([layers[0][0] * gates[0, :, None], from_bins, from_waves]),
            layers[0][1] - (encoding["filled"].reshape(-1, 1) * from_bins).sum(axis=0),
        )
        slope_gates = np.append(gates[3], np.ones(1, gates.dtype))
        layers[-1] = (layers[-1][0] * slope_gates, layers[-1][1] * slope_gates)
    return layers


def _embedding(network: Arrays, encoding: Arrays) -> list[Array]:
    if not encoding:
        return [np.empty(shape, np.float32) for shape in ((0, 2), (0, 0, 2), (0, 0, 2))]
    pairs = (
        (encoding["centre"], encoding["scale"]),
        (encoding["edges"], encoding["steepness"]),
        (network["frequencies"], network["phases"]),
    )
    return [np.ascontiguousarray(np.stack(pair, axis=-1), np.float32) for pair in pairs]


def mean_coefficients(networks: Sequence[Arrays], encoding: Arrays, design: Array) -> Array:
    """ŵ(x), averaged over the networks: one row of coefficients for each row of the design."""
    total = np.zeros(design.shape, np.float32)
    for network in networks:
        layers = _layers(network, encoding)
        sizes = np.array([len(layers[0][0]), *(len(bias) for _, bias in layers)])
        weights = np.concatenate([tiled(*layer) for layer in layers])
        scaling, bins, waves = _embedding(network, encoding)
        add_coefficients(design, scaling, bins, waves, weights, sizes, scratch(sizes.max()), total)
    return total / len(networks)


def nearest_lines(lines: Floats, features: Floats, values: Floats) -> Ints:
    """For each row, the line whose prediction is nearest its value."""
    codebook = tiled(np.vstack([lines[:, :-1].T, np.full(len(lines), -1)]), lines[:, -1])
    routes = np.empty(len(features), np.intp)
    rows, levels = np.array(features, np.float32, order="C"), values.astype(np.float32)
    find_nearest(rows, levels, codebook, len(lines), scratch(lines.shape[1]), routes)
    return routes
