"""Which rows a correction should favour. Each emphasis gives row weights at any strength."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from steadfit._core.types import Floats, Ints
from steadfit.subgroups._adaptive._ridge import LeaveOneOutRidge
from steadfit.subgroups._adaptive._rows import balanced, margins, members_of, ranks_in_class

SHORTCUT_PENALTY = 0.3
TAIL_SHARE = 0.07
TAIL_RARITY = 9
# Divided by the number of classes, the share of members that favour the coherent tail.
TAIL_MEMBERS = 5 / 3
TAIL_WIDTH = 96
TAIL_STEPS = 10
TAIL_MAX_CLASSES = 4
RANK_FLOOR = 0.03
GROUP_FLOOR = 3


@dataclass(frozen=True)
class Emphasis:
    """weight = typicality^(−strength) · trust^min(strength, 1), for a `share` of the members."""

    typicality: Floats
    trust: Floats
    share: float = 1.0

    def weights(self, strength: float) -> Floats:
        rarity = self.typicality.min() / self.typicality
        return rarity**strength * self.trust ** min(strength, 1)

    def of(self, rows: Ints) -> "Emphasis":
        return Emphasis(self.typicality[rows], self.trust[rows], self.share)


def no_emphasis(n_rows: int) -> Emphasis:
    return Emphasis(np.ones(n_rows), np.ones(n_rows))


def known_minorities(cells: Ints) -> Emphasis:
    """Strength one gives a class's groups equal weight, short of resting on a row or two."""
    return Emphasis(np.bincount(cells)[cells].astype(float) + GROUP_FLOOR, np.ones(len(cells)))


def label_trust(own_probability: Floats, n_classes: int) -> Floats:
    """Near zero where a well-fitted model, which never saw the row, rules its label out."""
    return 1e-6 + own_probability**2 / (own_probability**2 + (0.4 / n_classes) ** 2)


def hidden_minorities(
    points: np.ndarray, codes: Ints, n_classes: int, trust: Floats
) -> list[Emphasis]:
    """Two views: rows that a shortcut fails, and the part of those that resemble one another.

    A heavily penalised model learns only what sets the majorities apart, so a minority has low
    margins under it. So do rows that are merely hard or mislabelled, which the second view sheds.
    """
    ridge = LeaveOneOutRidge(points, balanced(np.ones(len(codes)), codes), SHORTCUT_PENALTY)
    ranks = ranks_in_class(margins(ridge.predict(np.eye(n_classes)[codes]), codes), codes)
    # A tail is one direction, and the more rivals a class has, the less of its failure that is.
    if n_classes > TAIL_MAX_CLASSES:
        return [Emphasis(ranks + RANK_FLOOR, trust)]
    coherent = np.empty(len(codes))
    for rows in members_of(codes):
        coherent[rows] = _coherent_tail(points[rows, :TAIL_WIDTH], ranks[rows], trust[rows])
    share = TAIL_MEMBERS / n_classes
    # A step and not a slope, so that the whole tail gains and not just its most extreme rows.
    in_tail = expit((TAIL_SHARE - coherent) / 0.01)
    return [
        Emphasis(ranks + RANK_FLOOR, trust, 1 - share),
        Emphasis(1 / (1 + TAIL_RARITY * in_tail), np.sqrt(trust), share),
    ]


def _coherent_tail(points: np.ndarray, ranks: Floats, trust: Floats) -> Floats:
    """Rank again and again by how well the *other* rows predict that a row is in the tail."""
    ridge = LeaveOneOutRidge(points, trust, 1e-3)
    for _ in range(TAIL_STEPS):
        in_tail = expit((TAIL_SHARE - ranks) / 0.02)
        ranks = rankdata(-ridge.predict(in_tail[:, None])[:, 0]) / len(ranks)
    return ranks
