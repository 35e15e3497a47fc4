"""The default procedure: fit the proxies, seed the codebook, then train both on V."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from steadfit._core.types import Floats, Ints, Progress
from steadfit.rules._proxy._distil import distil_lines
from steadfit.rules._proxy._member import Codebook, Member, Table, validation_sets
from steadfit.rules._proxy._network import fit_encoding
from steadfit.rules._proxy._plan import MOST_STEPS_PER_EPOCH, plan_training
from steadfit.rules._proxy._rules import ProxyRules, nearest_lines, proxy_values
from steadfit.rules._proxy._settings import ProxySettings
from steadfit.rules._rule_set import Training, apply_lines
from steadfit.rules._seeding import refit_lines, seed_lines

_FEW_RULES = 8
_MOST_CODEBOOK_ROWS = 100_000
_CHECKS = 20
# An average tolerates more overfitting than its members do, so only a clear gain rolls them back.
_ROLLBACK_GAIN = 0.95
_TEACHING_SHARE = 0.4
_TEACHING_HUBER_WIDTH = 0.02
_JOINT_RATE_SHARE = 0.03
_CODEBOOK_RATE = 1e-4


def _one_cycle(peak: float, epoch: int, n_epochs: int, n_steps: int) -> Floats:
    """Linear up for a tenth of the steps, then linear down to zero."""
    time = (epoch + (np.arange(n_steps) + 0.5) / n_steps) / n_epochs
    return peak * np.minimum(time / 0.1, (1 - time) / 0.9)


def _no_codebook(table: Table) -> Codebook:
    return Codebook(np.empty((0, table.features.shape[1] + 1)))


def _warm_up(
    members: list[Member], n_epochs: int, settings: ProxySettings, tick: Callable[[], None]
) -> None:
    """Fit x·ŵ to y. The members stop at one epoch, chosen on all their validation rows."""
    empty = _no_codebook(members[0].table)
    stops_early = settings.early_stopping and len(members[0].validation) > 0
    best_error, error, best = np.inf, np.inf, [member.learner for member in members]
    for epoch in range(n_epochs):
        rates = _one_cycle(settings.learning_rate, epoch, n_epochs, members[0].steps_per_epoch)
        for member in members:
            member.train_epoch(empty, rates)
        tick()
        if stops_early and (n_epochs - 1 - epoch) % max(1, n_epochs // _CHECKS) == 0:
            error = sum(each.validation_error(each.values(each.validation)) for each in members)
            if error < best_error:
                best_error, best = error, [member.learner for member in members]
    if best_error < _ROLLBACK_GAIN * error:
        for member, learner in zip(members, best, strict=True):
            member.learner = learner


def _refit(table: Table, rows: Ints, values: Floats, lines: Floats) -> Floats:
    """Least squares per rule, on the rows that these proxy predictions send to it."""
    features = table.features[rows]
    routes = nearest_lines(lines, features, values)
    return refit_lines(features, table.target[rows], table.weights[rows], routes, lines)


def _validates_as_well(members: list[Member], seeded: Floats, distilled: Floats) -> bool:
    """Compares capped squared errors, or a few rows across a jump in the surface would decide."""
    table = members[0].table
    rows = np.concatenate([member.validation for member in members])
    if not len(rows):
        return False
    predictions = [
        np.concatenate([member.held_out(lines) for member in members])
        for lines in (seeded, distilled)
    ]
    errors = (np.array(predictions) - table.target[rows]) ** 2
    capped = np.minimum(errors, np.quantile(errors, 0.9, axis=1).min()) @ table.weights[rows]
    return bool(capped[0] <= 1.03 * capped[1] and _no_worse_overall(errors * table.weights[rows]))


def _no_worse_overall(errors: Floats) -> bool:
    """Whether the first row of errors is within four standard errors of the second."""
    excess = errors[0] - errors[1]
    return bool(excess.mean() <= 4 * excess.std() / np.sqrt(len(excess)))


def _teach(members: list[Member], lines: Floats, n_epochs: int, peak_rate: float) -> None:
    """Fit x·ŵ to each row's best line. A nearly absolute loss keeps the borders sharp."""
    table = members[0].table
    assignment = nearest_lines(lines, table.features, table.target)
    target, empty = apply_lines(lines, table.features, assignment), _no_codebook(table)
    for member in members:
        for epoch in range(n_epochs):
            rates = _one_cycle(peak_rate, epoch, n_epochs, member.steps_per_epoch)
            member.train_epoch(empty, rates, target=target, huber_width=_TEACHING_HUBER_WIDTH)


def _descend(
    members: list[Member], lines: Floats, n_epochs: int, peak_rate: float, tick: Callable[[], None]
) -> tuple[Floats, Floats]:
    """The members take turns on V with one codebook. Returns its lines, and V by epoch."""
    codebook, losses = Codebook(lines), np.zeros(n_epochs)
    for epoch in range(n_epochs):
        cycle = _one_cycle(1.0, epoch, n_epochs, members[0].steps_per_epoch)
        for member in members:
            losses[epoch] += member.train_epoch(codebook, peak_rate * cycle, _CODEBOOK_RATE * cycle)
        tick()
    return codebook.lines, losses / len(members)


def train_from_warm_start(
    table: Table,
    n_rules: int,
    settings: ProxySettings,
    rng: np.random.Generator,
    progress: Progress,
    effort: float,
) -> Training:
    n_rows = len(table.target)
    plan = plan_training(n_rows, settings, effort)
    settings = replace(settings, batch_size=plan.batch_size)
    encoding = fit_encoding(table.design, settings)
    members = [
        Member(table, validation, encoding, settings, rng, MOST_STEPS_PER_EPOCH)
        for validation in validation_sets(n_rows, plan.n_members, plan.validation_rows, rng)
    ]
    validated = np.concatenate([member.validation for member in members])
    unseen_by_lines = np.delete(np.arange(n_rows), validated)
    sample = rng.permutation(n_rows)[:_MOST_CODEBOOK_ROWS]
    epochs_done = count(1)

    def tick() -> None:
        progress("Training the proxy", next(epochs_done), plan.warm_epochs + plan.joint_epochs)

    def average_values(rows: Ints) -> Floats:
        return proxy_values([each.network for each in members], encoding, table.features[rows])

    _warm_up(members, plan.warm_epochs, settings, tick)
    lines = distil_lines(
        table.features[sample], average_values(sample), table.weights[sample], n_rules
    )
    seeded = False
    if n_rules <= _FEW_RULES and len(validated) and len(unseen_by_lines) >= n_rules:
        rows = rng.permutation(unseen_by_lines)[:_MOST_CODEBOOK_ROWS]
        candidate, _ = seed_lines(
            table.features[rows], table.target[rows], table.weights[rows], n_rules, rng
        )
        candidate = _refit(table, rows, average_values(rows), candidate)
        seeded = _validates_as_well(members, candidate, lines)
        if seeded:
            lines = candidate
            n_epochs = round(_TEACHING_SHARE * plan.warm_epochs)
            _teach(members, lines, n_epochs, settings.learning_rate / 2)
    lines, losses = _descend(
        members, lines, plan.joint_epochs, _JOINT_RATE_SHARE * settings.learning_rate, tick
    )

    held_out = np.full(n_rows, np.nan)
    for member in members:
        own = _refit(table, member.rows, member.values(member.rows), lines) if seeded else lines
        held_out[member.validation] = member.held_out(own)
    if seeded or n_rules == 1:
        rows = np.arange(n_rows)
        lines = _refit(table, rows, average_values(rows), lines)
    rules = ProxyRules(lines, [member.network for member in members], encoding)
    return Training(rules, held_out if len(validated) else None, losses)
