"""No audit goes ahead on a model whose figures we cannot reproduce."""

import numpy as np

from steadfit._core.errors import InputError
from steadfit.influence._fitted._adopted import Adopted
from steadfit.influence._models._fit import Estimate
from steadfit.influence._quantity import Quantity, listed

# In standard errors. The packages stop their iterations sooner than we do, most of all in a GLM.
_LINEAR_TOLERANCE = 1e-4
_GLM_TOLERANCE = 1e-3


def check_reproduced(
    adopted: Adopted, quantity: Quantity, estimate: Estimate, compare_errors: bool
) -> None:
    """Raise an InputError unless `estimate` is what the package reported for `quantity`."""
    package = adopted.package
    for name in quantity.multipliers:
        if name not in adopted.coefficients:
            known = listed(list(adopted.coefficients))
            raise InputError(f"{package} has no estimate for `{name}`. Choose from {known}.")
    multipliers = np.array([quantity.multipliers.get(name, 0.0) for name in adopted.coefficients])
    used = multipliers != 0
    value = float(multipliers[used] @ np.array(list(adopted.coefficients.values()))[used])
    variance = multipliers[used] @ adopted.covariance[np.ix_(used, used)] @ multipliers[used]
    std_error = float(np.sqrt(max(variance, 0.0)))

    tolerance = _LINEAR_TOLERANCE if adopted.family == "gaussian" else _GLM_TOLERANCE
    rounding = 1e-9 * abs(value) + (1e-12 if estimate.std_error == 0 else 0.0)
    if not abs(estimate.value - value) <= tolerance * estimate.std_error + rounding:
        raise InputError(
            f"Cannot reproduce the estimate of `{quantity.name}`: {package} has {value:.8g} and "
            f"a refit gives {estimate.value:.8g}. {adopted.why_estimate_may_differ}"
        )
    if not compare_errors:
        return
    override = "pass `vcov` or `cluster` to audit it with Steadfit's own standard errors."
    if adopted.why_errors_differ:
        raise InputError(
            f"Cannot reproduce the standard errors: {adopted.why_errors_differ}, or {override}"
        )
    if not abs(estimate.std_error - std_error) <= tolerance * std_error + rounding:
        raise InputError(
            f"Cannot reproduce the standard error of `{quantity.name}`: {package} has "
            f"{std_error:.8g}, and {adopted.vcov} on {estimate.n_obs:,} rows gives "
            f"{estimate.std_error:.8g}. Refit with {package}'s default corrections, or {override}"
        )
