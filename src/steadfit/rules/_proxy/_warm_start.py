"""The default procedure: fit the proxies, seed the codebook, then train both on V."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from steadfit._core.types import Floats, Ints, Progress
from steadfit.rules._proxy._distil import distil_lines, probe_rows
from steadfit.rules._proxy._few_lines import polish_lines, prefers_seeded
from steadfit.rules._proxy._member import Codebook, Member, Table, validation_sets
from steadfit.rules._proxy._network import fit_encoding
from steadfit.rules._proxy._plan import MOST_STEPS_PER_EPOCH, plan_training
from steadfit.rules._proxy._rules import ProxyRules, nearest_lines, proxy_values
from steadfit.rules._proxy._settings import ProxySettings
from steadfit.rules._rule_set import Training, apply_lines
from steadfit.rules._seeding import fit_line, seed_lines

_FEW_RULES = 8
_CHEAP_CODEBOOK = 256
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


def _no_codebook(table: Table, n_rules: int) -> Codebook:
    """Empty, and where that is cheap, shaped like the real one: it saves a compilation."""
    capacity = n_rules if n_rules <= _CHEAP_CODEBOOK else 0
    return Codebook(np.empty((0, table.features.shape[1] + 1)), capacity)


def _warm_up(
    members: list[Member],
    empty: Codebook,
    n_epochs: int,
    settings: ProxySettings,
    tick: Callable[[], None],
) -> None:
    """Fit x·ŵ to y. The members stop at one epoch, chosen on all their validation rows."""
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


def _teach(members: list[Member], lines: Floats, n_epochs: int, peak_rate: float) -> None:
    """Fit x·ŵ to each row's best line. A nearly absolute loss keeps the borders sharp."""
    table = members[0].table
    assignment = nearest_lines(lines, table.features, table.target)
    target, empty = apply_lines(lines, table.features, assignment), _no_codebook(table, len(lines))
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
    unseen = np.delete(np.arange(n_rows), validated)
    epochs_done = count(1)

    def tick() -> None:
        progress("Training the proxy", next(epochs_done), plan.warm_epochs + plan.joint_epochs)

    _warm_up(members, _no_codebook(table, n_rules), plan.warm_epochs, settings, tick)
    probes, weights = probe_rows(table.features, table.weights, rng)
    values = proxy_values([member.network for member in members], encoding, probes)
    lines = distil_lines(probes, values, weights, n_rules)

    def polish(lines: Floats, routers: list[Member], rows: Ints) -> Floats:
        rules = ProxyRules(lines, [member.network for member in routers], encoding)
        return polish_lines(rules, table, rows, rng)

    seeded = False
    if 1 < n_rules <= min(_FEW_RULES, len(unseen)) and len(validated):
        candidate, _ = seed_lines(
            table.features[unseen], table.target[unseen], table.weights[unseen], n_rules, rng
        )
        candidate = polish(candidate, members, unseen)
        if prefers_seeded(members, candidate, lines):
            lines, seeded = candidate, True
            n_epochs = round(_TEACHING_SHARE * plan.warm_epochs)
            _teach(members, lines, n_epochs, settings.learning_rate / 2)
    lines, losses = _descend(
        members, lines, plan.joint_epochs, _JOINT_RATE_SHARE * settings.learning_rate, tick
    )

    def finish(routers: list[Member], rows: Ints) -> Floats:
        if n_rules == 1:
            return fit_line(table.features[rows], table.target[rows], table.weights[rows])[None]
        return polish(lines, routers, rows) if seeded else lines

    held_out = np.full(n_rows, np.nan)
    for member in members:
        held_out[member.validation] = member.held_out(finish([member], member.rows))
    networks = [member.network for member in members]
    rules = ProxyRules(finish(members, np.arange(n_rows)), networks, encoding)
    return Training(rules, held_out if len(validated) else None, losses)
