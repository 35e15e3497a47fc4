"""With few lines, the response can find them: the test of seeded lines, and their refit."""

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.rules._proxy._member import Member, Table
from steadfit.rules._proxy._rules import ProxyRules
from steadfit.rules._seeding import fit_line, line_misses

_MOST_ROWS = 100_000
_JITTERS = 8
_JITTER_SD = 0.3
_PRIOR_FLOOR = 0.01
_ROUNDS = 10


def polish_lines(rules: ProxyRules, table: Table, rows: Ints, rng: np.random.Generator) -> Floats:
    """Least squares per rule, with the rows near a border shared out by their response.

    The few rows that the proxy sends across a border have high leverage, and bias a plain refit.
    So each row's prior is how its surroundings are routed, and EM does the rest.
    """
    rows = rng.permutation(rows)[:_MOST_ROWS]
    features, target, weights = table.features[rows], table.target[rows], table.weights[rows]
    lines, each_row, routes = rules.lines.copy(), np.arange(len(rows)), rules.route(features)
    prior = np.full((len(rows), len(lines)), _PRIOR_FLOOR)
    for _ in range(_JITTERS):
        prior[each_row, rules.route(rng.normal(features, _JITTER_SD))] += 1 / _JITTERS
    for _ in range(_ROUNDS):
        misses = line_misses(lines, features, target)
        noise = max(1.4826 * float(np.median(misses[each_row, routes])), 1e-9)
        scores = np.log(prior) - 0.5 * (misses / noise) ** 2
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        for rule in np.flatnonzero(shares.sum(axis=0) >= 2 * lines.shape[1]):
            lines[rule] = fit_line(features, target, weights * shares[:, rule], lines[rule])
    return lines


def prefers_seeded(members: list[Member], seeded: Floats, distilled: Floats) -> bool:
    """Whether the seeded lines validate better.

    A few rows across a jump in the surface can decide the mean squared error, and they favour lines
    that hedge. So seeded lines also win if they are as good on the bulk of the rows, and those rows
    really follow them: the routed line is then nearly as close as the closest line.
    """
    table = members[0].table
    rows = np.concatenate([member.validation for member in members])
    target, weights = table.target[rows], table.weights[rows]
    predictions = [
        np.concatenate([member.held_out(lines) for member in members])
        for lines in (seeded, distilled)
    ]
    errors = (np.array(predictions) - target) ** 2
    overall = errors @ weights
    bulk = np.minimum(errors, np.quantile(errors, 0.9, axis=1).min()) @ weights
    closest = line_misses(seeded, table.features[rows], target).min(axis=1)
    followed = np.median(np.sqrt(errors[0])) <= 2 * np.median(closest)
    return bool(overall[0] <= overall[1] or (followed and bulk[0] <= 1.1 * bulk[1]))
