"""CG-CLR's two losses.

z       = argmin_j (x·ŵ − x·w̃_j)²
R_fit   = mean (y − x·(ŵ − sg(ŵ) + sg(w̃_z)))²     moves the proxy only
R_align = mean (x·ŵ − x·w̃_z)²                      moves the proxy and the codebook
V       = R_fit + (1 + λ) R_align
"""

import jax.numpy as jnp
from jax.lax import stop_gradient

from steadfit.rules._proxy._network import Array


def fit_and_alignment(
    coefficients: Array,
    codebook: Array,
    n_rules: Array,
    design: Array,
    target: Array,
    shares: Array,
) -> tuple[Array, Array]:
    """R_fit and R_align. `shares` sum to 1; lines from `n_rules` on are padding."""
    values = (design * coefficients).sum(axis=1)
    gaps = jnp.abs(values[:, None] - design @ codebook.T)
    routed = codebook[jnp.where(jnp.arange(len(codebook)) < n_rules, gaps, jnp.inf).argmin(axis=1)]
    straight_through = coefficients - stop_gradient(coefficients) + stop_gradient(routed)
    fit = shares @ (target - (design * straight_through).sum(axis=1)) ** 2
    alignment = shares @ (values - (design * routed).sum(axis=1)) ** 2
    return fit, alignment
