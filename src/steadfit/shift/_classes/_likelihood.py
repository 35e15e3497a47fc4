"""The most likely class shares, given each new row's calibrated probabilities."""

import numpy as np
from scipy.optimize import minimize

from steadfit._core.types import Floats


def likeliest_shares(
    probabilities: Floats, old_shares: Floats, pseudo_count: float
) -> tuple[Floats, bool]:
    """The fixed point of EM, and whether the search reached it.

    It maximises Σ_i log Σ_c p_ic q_c / old_c + pseudo_count · Σ_c log q_c. Quasi-Newton steps
    get there in tens of passes where EM's own take thousands on overlapping classes.
    """
    total = len(probabilities) + pseudo_count * len(old_shares)

    # In square roots the curvature is about even. The last term makes the shares sum to 1.
    def loss(roots: Floats) -> tuple[float, Floats]:
        shares = roots**2
        density = probabilities @ (shares / old_shares)
        fit = np.log(density).sum() + pseudo_count * np.log(shares).sum()
        slope = (1 / density) @ probabilities / old_shares + pseudo_count / shares
        return shares.sum() - fit / total, 2 * roots * (1 - slope / total)

    found = minimize(
        loss,
        np.sqrt((probabilities.mean(axis=0) + old_shares) / 2),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-6, None)] * len(old_shares),
        options={"ftol": 1e-14, "gtol": 1e-8, "maxiter": 500},
    )
    return found.x**2 / (found.x @ found.x), bool(np.abs(found.jac[found.x > 1e-5]).max() < 1e-4)


def reweighted(probabilities: Floats, weights: Floats) -> Floats:
    """The probabilities after each class's share is multiplied by its weight."""
    moved = probabilities * weights
    moved /= moved.sum(axis=1, keepdims=True)
    return moved


def mean_reweighted(probabilities: Floats, weights: Floats) -> Floats:
    """The mean row of `reweighted`, without a copy of the rows."""
    return np.asarray(
        (1 / (probabilities @ weights)) @ probabilities * weights / len(probabilities)
    )
