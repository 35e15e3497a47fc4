"""Do the features of the new rows match those of the reweighted training rows?

Under target shift, the new mean of any function of x is a mix of its means given y. So the gap
between the new and the reweighted means must be noise, plus a part that other weights would close.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.stats import rankdata

from steadfit._core.blocks import row_blocks
from steadfit._core.types import Floats, Ints
from steadfit.shift._curves import rank_polynomials
from steadfit.shift._repeats import find_repeats

_MAX_ROWS = 20_000
_MOMENTS = 3
_MAX_FEATURES_TOGETHER = 40
_ROWS_PER_MOMENT = 10
_KNOTS = 10
# With fewer directions left to test than one feature's moments, most violations go unseen.
_FEWEST_DIRECTIONS = 3
# Keeps exact relations between features from turning rounding into evidence.
_RIDGE = 0.01
# The witness's share of the tests' level. It is there for gross changes that no one feature shows,
# and a small share leaves room for the dependence between its folds.
_WITNESS_SHARE = 0.01


@dataclass(frozen=True)
class FeatureTests:
    p_any_change: float
    p_assumption: float
    culprits: list[int]
    """Input columns that break the assumption, the clearest first."""
    violation: float
    violation_interval: tuple[float, float]
    is_testable: bool


@dataclass(frozen=True)
class _MeanGap:
    """Differences in means, their sampling covariance, and what other weights could explain."""

    values: Floats
    noise: Floats
    slack: Floats
    owners: Ints
    n_rows: float

    @cached_property
    def chi_square(self) -> tuple[float, float]:
        """The statistic, and the number of directions that other weights leave to test."""
        precision = np.linalg.inv(self.noise + self.slack)
        # As in Hotelling's test, an estimated covariance inflates the statistic.
        deflation = max(1 - len(self.values) / self.n_rows, 0.1)
        statistic = deflation * self.values @ precision @ self.values
        return float(statistic), float(np.sum(precision * self.noise))

    def p_value(self) -> float:
        statistic, df = self.chi_square
        df, spare = max(df, 1.0), max(self.n_rows - len(self.values), 3.0)
        return float(special.fdtrc(df, spare, statistic / df))

    def noncentralities(self, alpha: float) -> Floats:
        """What the statistic holds beyond noise: the lower end, the median and the upper end."""
        statistic, df = self.chi_square
        chances = np.array([1 - alpha / 2, 0.5, alpha / 2])
        found = special.chndtrinc(statistic, max(df, 1.0), chances)
        return np.where(special.chdtr(max(df, 1.0), statistic) > chances, found, 0.0)

    def without(self, owner: int) -> "_MeanGap":
        keep = self.owners != owner
        block = np.ix_(keep, keep)
        return _MeanGap(
            self.values[keep], self.noise[block], self.slack[block], self.owners[keep], self.n_rows
        )

    def culprits(self, alpha: float) -> list[int]:
        """Set aside the column that explains most of the gap, until the rest agree."""
        gap, found = self, []
        while len(gap.values) and gap.p_value() < alpha:
            precision = np.linalg.inv(gap.noise + gap.slack)
            scores, gains = precision @ gap.values, {}
            for owner in np.unique(gap.owners).tolist():
                own = gap.owners == owner
                gains[owner] = scores[own] @ np.linalg.solve(
                    precision[np.ix_(own, own)], scores[own]
                )
            found.append(max(gains, key=gains.__getitem__))
            gap, alpha = gap.without(found[-1]), min(alpha, 1e-3)
        return found


def check_features(
    features: Floats,
    outcome: Floats,
    weights: Floats,
    new_features: Floats,
    sources: Ints,
    is_classes: bool,
    alpha: float,
    rng: np.random.Generator,
    witness: tuple[Floats, Floats] | None = None,
) -> FeatureTests:
    """`sources` gives the input column of each encoded feature.

    `witness` is a further function of the features, in both tables, that was learnt out of fold.
    """
    rows = rng.permutation(len(features))[:_MAX_ROWS]
    features, outcome, weights = features[rows], outcome[rows], weights[rows]
    new_rows = rng.permutation(len(new_features))[:_MAX_ROWS]
    new_features = new_features[new_rows]
    weights = weights / weights.mean()
    basis = _outcome_basis(outcome, is_classes)
    repeats = find_repeats(features, new_features)
    copies = (1.0, 1.0) if repeats.are_shared else (repeats.inflation, repeats.new_inflation)
    n_old, n_new = len(features) / copies[0], len(new_features) / copies[1]
    n_rows = min(n_old / np.mean(weights**2), n_new)
    width = int(np.clip(n_rows // (_ROWS_PER_MOMENT * _MOMENTS), 1, _MAX_FEATURES_TOGETHER))

    def gaps(old: Floats, new: Floats, owners: Ints) -> list[tuple[_MeanGap, _MeanGap]]:
        """Before and after the weights; nothing if the columns are constant."""
        old, new, owners = _moments(old, new, owners)
        if not len(owners):
            return []
        before = _gap(old, new, np.ones(len(old)), basis[:, :0], n_old, n_new, owners, n_rows)
        return [(before, _gap(old, new, weights, basis, n_old, n_new, owners, n_rows))]

    blocks = row_blocks(features.shape[1], width)
    pairs = [p for b in blocks for p in gaps(features[:, b], new_features[:, b], sources[b])]
    if not pairs or n_rows < _ROWS_PER_MOMENT:
        return FeatureTests(1.0, 1.0, [], np.nan, (0.0, np.inf), is_testable=False)
    # Each test, with its share of the level.
    tests, share = [], 1.0
    if witness is not None:
        learnt = gaps(witness[0][rows, None], witness[1][new_rows, None], sources[:1])
        tests, share = [(*pair, _WITNESS_SHARE) for pair in learnt], 1 - _WITNESS_SHARE
    share /= len(pairs)
    tests += [(*pair, share) for pair in pairs]

    reweighted = sorted((after for _, after in pairs), key=_MeanGap.p_value)
    culprits = [owner for gap in reweighted for owner in gap.culprits(alpha * share)]
    _, worst, worst_share = min(tests, key=lambda t: (t[1].p_value() / t[2], -t[1].chi_square[0]))
    # Dividing by the rows' worth turns standard errors into standard deviations.
    variance = 1 / n_new + np.mean(weights**2) / n_old
    low, size, high = np.sqrt(variance * worst.noncentralities(alpha * worst_share)).tolist()
    return FeatureTests(
        p_any_change=min(1.0, *(before.p_value() / part for before, _, part in tests)),
        p_assumption=min(1.0, worst.p_value() / worst_share),
        culprits=list(dict.fromkeys(culprits)),
        violation=size,
        # A statistic far below its expectation does not rule out a difference within the noise.
        violation_interval=(low, max(high, 2 * variance**0.5)),
        is_testable=sum(gap.chi_square[1] for gap in reweighted) >= _FEWEST_DIRECTIONS,
    )


def _outcome_basis(outcome: Floats, is_classes: bool) -> Floats:
    """Functions of the outcome that sum to one: class indicators, or hats along its ranks."""
    values = np.unique(outcome)
    if is_classes or len(values) <= _KNOTS:
        return (outcome[:, None] == values).astype(float)
    place = (rankdata(outcome) - 0.5) / len(outcome) * (_KNOTS - 1)
    return np.maximum(1 - np.abs(place[:, None] - np.arange(_KNOTS)), 0)


def _moments(features: Floats, new_features: Floats, sources: Ints) -> tuple[Floats, Floats, Ints]:
    """Standardised polynomials of each feature's pooled rank."""
    columns, owners = [], []
    for column, owner in zip(np.vstack([features, new_features]).T, sources, strict=True):
        for moment in rank_polynomials(column, _MOMENTS).T:
            if (spread := moment.std()) > 1e-9:
                columns.append((moment - moment.mean()) / spread)
                owners.append(owner)
    both = np.reshape(columns, (len(columns), len(features) + len(new_features))).T
    return both[: len(features)], both[len(features) :], np.array(owners, dtype=np.intp)


def _gap(
    old: Floats,
    new: Floats,
    weights: Floats,
    basis: Floats,
    n_old: float,
    n_new: float,
    owners: Ints,
    n_rows: float,
) -> _MeanGap:
    centre = weights @ old / len(old)
    centred, new_centred = old - centre, new - new.mean(axis=0)
    within, slack = centred, np.zeros((len(centre), len(centre)))
    if basis.shape[1]:
        within = centred - basis @ np.linalg.lstsq(basis, centred, rcond=None)[0]
        # Each basis function's weight may be off by about its own size, and by at least 1.
        doubt = np.maximum(weights @ basis / np.maximum(basis.sum(axis=0), 1e-12), 1)
        reach = centred.T @ basis / len(old) * doubt
        slack = reach @ reach.T
    spread = (centred.T * weights) @ centred / len(old) + new_centred.T @ new_centred / len(new)
    noise = spread / (2 * n_new) + (within.T * weights**2) @ within / (len(old) * n_old)
    noise += _RIDGE * (1 / n_new + 1 / n_old) * np.eye(len(centre))
    return _MeanGap(new.mean(axis=0) - centre, noise, slack, owners, n_rows)
