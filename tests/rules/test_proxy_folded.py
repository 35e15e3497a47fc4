import numpy as np
import pytest

from steadfit.rules._proxy import PRESETS
from steadfit.rules._proxy._folded import FoldedProxy
from steadfit.rules._proxy._network import (
    fit_encoding,
    new_network,
    proxy_coefficients,
    with_intercept,
)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_prediction_computes_the_networks_that_were_trained(preset, dtype):
    rng = np.random.default_rng(0)
    design = with_intercept(rng.standard_t(3, size=(200, 5)))
    encoding = fit_encoding(design, PRESETS[preset])
    networks = [new_network(8, encoding, PRESETS[preset], rng) for _ in range(2)]
    networks = [{name: rng.normal(start, 0.1) for name, start in each.items()} for each in networks]
    expected = np.mean(
        [proxy_coefficients(np, each, encoding, design) for each in networks], axis=0
    )
    actual = FoldedProxy(networks, encoding, dtype)(design.astype(dtype))
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)
