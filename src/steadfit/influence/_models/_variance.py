"""Standard errors of one coefficient, and how each row would change them.

Small-sample factors and degrees of freedom follow fixest, which agrees with statsmodels and
Stata when there are no effects.
"""

import numpy as np

from steadfit._core.effects import without_singletons
from steadfit._core.errors import IdentificationError, InputError
from steadfit._core.types import Floats, Ints, Mask
from steadfit.influence._models._fit import PIVOT_FLOOR, Estimate, Fit, Linearisation
from steadfit.influence._models._problem import Problem, cross

_VCOV_KINDS = ("iid", "HC0", "HC1", "HC2", "HC3", "CR0", "CR1")
ONE_WAY_FALLBACK = (
    "The two-way clustered variance is negative, so the standard error is the larger of the two "
    "one-way errors."
)

_ClusterTerms = tuple[tuple[int, Ints], ...]


def resolve_vcov(vcov: str | None, n_clusterings: int) -> str:
    if n_clusterings > 2:
        raise InputError("Clustering takes one column or two.")
    if vcov is None:
        return "CR1" if n_clusterings else "HC1"
    kind = {each.lower(): each for each in _VCOV_KINDS}.get(str(vcov).lower())
    if kind is None:
        raise InputError(f"Unknown vcov {vcov!r}. Choose from {', '.join(_VCOV_KINDS)}.")
    if kind.startswith("CR") and not n_clusterings:
        raise InputError(f"{kind} standard errors need clusters. Name the `cluster` column.")
    if n_clusterings and not kind.startswith("CR"):
        raise InputError(
            f"{kind} standard errors ignore clusters. Use CR0 or CR1, or no `cluster`."
        )
    return kind


def with_standard_error(value: float, linear: Linearisation, problem: Problem) -> Fit:
    n_obs, n_parameters, n_clusters = count_degrees(linear, problem)
    terms = problem.cluster_terms
    if problem.vcov == "iid":
        variance = _error_variance(linear, n_obs - n_parameters) * _kept_squares(linear)
    else:
        variance, terms = _usable_sandwich(_scores(linear, problem), terms)
        variance *= small_sample_factor(problem.vcov, n_obs, n_parameters, n_clusters)
    if problem.has_extra_factor:
        variance *= (n_obs - (problem.vcov == "iid")) / (n_obs - n_parameters)
    df = n_obs - n_parameters if n_clusters is None else n_clusters - 1
    reference_df = np.inf if problem.normal_reference else df
    std_error, fell_back = float(np.sqrt(variance)), len(terms) < len(problem.cluster_terms)
    return Fit(Estimate(value, std_error, reference_df, n_obs, n_clusters, fell_back), linear)


def small_sample_factor(vcov: str, n_obs: int, n_parameters: int, n_clusters: int | None) -> float:
    if vcov == "CR1" and n_clusters:
        return n_clusters / (n_clusters - 1) * (n_obs - 1) / (n_obs - n_parameters)
    return n_obs / (n_obs - n_parameters) if vcov == "HC1" else 1.0


def count_degrees(linear: Linearisation, problem: Problem) -> tuple[int, int, int | None]:
    """Rows, parameters and clusters, with singletons out and effects within clusters free."""
    counted = without_singletons(problem.effects, linear.keep)
    n_obs = int(np.count_nonzero(counted))
    levels = [_count_levels(codes, counted) - 1 for codes in problem.effects]
    n_parameters = linear.n_columns + bool(problem.absorbed) + sum(levels)
    if n_obs <= n_parameters:
        raise IdentificationError(
            f"{n_obs:,} rows cannot determine {n_parameters:,} coefficients and their errors. "
            "Use fewer terms or more rows."
        )
    if not problem.clusters:
        return n_obs, n_parameters, None
    n_clusters = min(_count_levels(codes, counted) for codes in problem.clusters)
    if n_clusters < 2:
        raise IdentificationError("all rows are in one cluster. Cluster by a finer column.")
    nested = sum(np.compress(problem.nested_effects, levels))
    return n_obs, int(n_parameters - nested), n_clusters


def estimate_changes(fit: Fit, problem: Problem) -> Floats:
    """The change in the estimate if each unit alone left or returned; exact for rows of OLS."""
    linear = fit.linear
    if problem.units is None:
        return -linear.leaving * linear.pull * linear.inflation
    room = 1 - problem.sum_by_unit(linear.leaving * linear.load)
    pull = problem.sum_by_unit(linear.leaving * linear.pull)
    return -pull / np.where(np.abs(room) > PIVOT_FLOOR, room, np.inf)


def std_error_changes(fit: Fit, problem: Problem) -> Floats:
    """The same for the standard error: a unit's own term exactly, the others' to first order."""
    std_error = fit.estimate.std_error
    if std_error == 0:
        return np.zeros(problem.n_units)
    growth = _iid_growth if problem.vcov == "iid" else _sandwich_growth
    return std_error * (np.sqrt(np.maximum(growth(fit, problem), 1e-6)) - 1)


def _count_levels(codes: Ints, rows: Mask) -> int:
    return int(np.count_nonzero(np.bincount(codes, rows)))


def _kept_squares(linear: Linearisation) -> float:
    return float((linear.loading * linear.keep) @ linear.loading)


def _error_variance(linear: Linearisation, df: int) -> float:
    return linear.dispersion or float((linear.residuals * linear.keep) @ linear.residuals) / df


def _scores(linear: Linearisation, problem: Problem) -> Floats:
    scores = linear.loading * linear.residuals * linear.keep
    if problem.vcov not in ("HC2", "HC3"):
        return scores
    if not linear.projection.has_exact_leverage:
        raise InputError(
            f"{problem.vcov} needs each row's leverage, which is out of reach for two effects "
            "with this many levels. Use HC1 or clustered standard errors."
        )
    return scores * np.abs(linear.inflation) ** (0.5 if problem.vcov == "HC2" else 1)


def _usable_sandwich(scores: Floats, terms: _ClusterTerms) -> tuple[float, _ClusterTerms]:
    """The sum of squared scores and the groupings behind it: one, where two give less than 0."""
    total = _sandwich(scores, terms)
    if total >= 0:
        return total, terms
    one_way = [(_sandwich(scores, (term,)), (term,)) for term in terms[:2]]
    return max(one_way, key=lambda each: each[0])


def _sandwich(scores: Floats, terms: _ClusterTerms) -> float:
    if not terms:
        return float(scores @ scores)
    total = 0.0
    for sign, codes in terms:
        total += sign * float(np.sum(np.bincount(codes, scores) ** 2))
    # With as many coefficients as clusters the sums cancel, and what is left is rounding.
    return total if abs(total) > 1e-20 * (scores @ scores) else 0.0


def _iid_growth(fit: Fit, problem: Problem) -> Floats:
    linear = fit.linear
    step = linear.leaving * (linear.inflation if problem.units is None else 1)
    ratio = 1 + problem.sum_by_unit(step * linear.loading**2) / _kept_squares(linear)
    if linear.dispersion is None:
        squares = linear.residuals**2
        df = max(fit.estimate.n_obs - count_degrees(linear, problem)[1], 2)
        ratio *= 1 - problem.sum_by_unit(step * squares) / (squares @ linear.keep)
        ratio *= df / np.maximum(df - problem.sum_by_unit(linear.leaving), 1)
    return ratio


def _sandwich_growth(fit: Fit, problem: Problem) -> Floats:
    linear = fit.linear
    loading, residuals, keep = linear.loading, linear.residuals, linear.keep
    by_row = problem.units is None
    inflation = linear.inflation if by_row else np.ones(len(keep))
    # HC2 and HC3 weigh each score by leverage, taken here as fixed.
    power = {"HC2": 0.5, "HC3": 1.0}.get(problem.vcov)
    gain = np.where(keep, np.abs(linear.inflation) ** power, 1) if power else 1.0
    scores = gain * loading * residuals * np.where(keep, 1, inflation**2)
    kept_scores = scores * keep
    sandwich, terms = _usable_sandwich(kept_scores, problem.cluster_terms)
    totals = kept_scores
    if problem.clusters:
        totals = np.sum([s * np.bincount(c, kept_scores)[c] for s, c in terms], axis=0)

    # A row's departure moves the others' residuals and loadings along its hat column.
    on_residuals, on_loadings = gain * totals * loading * keep, gain * totals * residuals * keep
    via_residuals = linear.control_hat_times(on_residuals) + loading * (linear.x @ on_residuals)
    via_loadings = linear.control_hat_times(on_loadings) + linear.x * (loading @ on_loadings)
    if by_row:
        own_leverage = linear.leverage * keep
        via_residuals -= own_leverage * on_residuals
        via_loadings -= own_leverage * on_loadings
    others = inflation * (residuals * via_residuals + loading * via_loadings)
    change = problem.sum_by_unit(2 * linear.leaving * (others - totals * scores))
    change += _own_squares(scores, problem, terms)
    return 1 + change / sandwich


def _own_squares(scores: Floats, problem: Problem, terms: _ClusterTerms) -> Floats:
    """Each unit's own part of the sandwich: its scores, summed within clusters and squared."""
    if problem.units is None or not problem.clusters:
        return problem.sum_by_unit(scores**2)
    squares = np.zeros(problem.n_units)
    for sign, codes in terms:
        cells = cross(problem.units, codes)
        squares += sign * problem.sum_by_unit(scores * np.bincount(cells, scores)[cells])
    return squares
