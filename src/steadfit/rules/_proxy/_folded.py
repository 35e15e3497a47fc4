"""The average of the networks, arranged for fast prediction in NumPy.

Gates and offsets are folded into the weights, the members share their bins, and rows run along the
last axis, so that every elementwise step is a long contiguous loop.
"""

from collections.abc import Sequence

import numpy as np

from steadfit.rules._proxy._network import SOFT_LIMIT, Array, Arrays, column_gates


def _fold(network: Arrays, encoding: Arrays) -> tuple[Array, list[tuple[Array, Array]]]:
    """The weights on the waves, and each layer's weights and bias, all transposed."""
    n_layers = sum(name.startswith("weights") for name in network)
    layers = [(network[f"weights{i}"], network[f"bias{i}"]) for i in range(n_layers)]
    from_waves = None
    if encoding:
        gates, width = column_gates(np, network, encoding), len(layers[0][1])
        from_bins = (network["from_bins"] * gates[1, :, None, None]).reshape(-1, width)
        from_waves = (network["from_waves"] * 16 * gates[2, :, None, None]).reshape(-1, width).T
        layers[0] = (
            np.vstack([layers[0][0] * gates[0, :, None], from_bins]),
            layers[0][1] - encoding["filled"].ravel() @ from_bins,
        )
        slope_gates = np.append(gates[3], np.ones(1, gates.dtype))
        layers[-1] = (layers[-1][0] * slope_gates, layers[-1][1] * slope_gates)
    return from_waves, [(weights.T, bias[:, None]) for weights, bias in layers]


class FoldedProxy:
    def __init__(self, networks: Sequence[Arrays], encoding: Arrays, dtype: type) -> None:
        self._encoding = {name: values.astype(dtype) for name, values in encoding.items()}
        self._networks = [
            {name: values.astype(dtype) for name, values in network.items()} for network in networks
        ]
        self._folds = [_fold(network, self._encoding) for network in self._networks]

    def __call__(self, design: Array) -> Array:
        """ŵ(x), one row of coefficients for each row of the design."""
        encoding, n_rows = self._encoding, len(design)
        inputs = columns = np.ascontiguousarray(design[:, :-1].T)
        if encoding:
            scaled = (columns - encoding["centre"][:, None]) / encoding["scale"][:, None]
            damping = 1 / np.sqrt(1 + (scaled / SOFT_LIMIT) ** 2)
            scaled *= damping
            bins = columns[:, None] - encoding["edges"][:, :, None]
            bins *= encoding["steepness"][:, :, None]
            inputs = np.vstack([scaled, bins.clip(0, 1, out=bins).reshape(-1, n_rows)])
        total = np.zeros((design.shape[1], n_rows), design.dtype)
        for network, (from_waves, layers) in zip(self._networks, self._folds, strict=True):
            hidden = layers[0][0] @ inputs
            hidden += layers[0][1]
            if encoding:
                waves = scaled[:, None] * network["frequencies"][:, :, None]
                waves += network["phases"][:, :, None]
                waves -= np.rint(waves)
                waves *= 0.5 - np.abs(waves)
                hidden += from_waves @ waves.reshape(-1, n_rows)
            for weights, bias in layers[1:]:
                hidden = weights @ hidden.clip(0, np.inf, out=hidden)
                hidden += bias
            total += hidden
        if encoding:
            total[:-1] *= damping
        return total.T / len(self._networks)
