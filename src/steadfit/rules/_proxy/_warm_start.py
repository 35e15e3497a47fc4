"""The default procedure: fit the proxies, seed the codebook, then train both on V."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from steadfit._core.types import Floats, Ints, Progress
from steadfit.rules._proxy._distil import distil_lines, probe_rows
from steadfit.rules._proxy._few_lines import polish_lines, prefers_seeded
from steadfit.rules._proxy._folded import nearest_lines
from steadfit.rules._proxy._member import Codebook, Member, Table, validation_sets
from steadfit.rules._proxy._network import fit_encoding
from steadfit.rules._proxy._plan import MOST_STEPS_PER_EPOCH, plan_training
from steadfit.rules._proxy._rules import ProxyRules, proxy_values
from steadfit.rules._proxy._settings import ProxySettings
from steadfit.rules._proxy._teacher import lessons
from steadfit.rules._proxy._warm_up import no_codebook, one_cycle, warm_up
from steadfit.rules._rule_set import Training, apply_lines
from steadfit.rules._seeding import fit_line, seed_lines

_FEW_RULES = 8
_TEACHING_SHARE = 0.4
_TEACHING_HUBER_WIDTH = 0.02
_STUDY_STEPS = 16
_JOINT_RATE_SHARE = 0.03
_CODEBOOK_RATE = 1e-4


def _teach(members: list[Member], lines: Floats, n_epochs: int, peak_rate: float) -> None:
    """Fit x·ŵ to each row's best line. A nearly absolute loss keeps the borders sharp."""
    table = members[0].table
    assignment = nearest_lines(lines, table.features, table.target)
    target, empty = apply_lines(lines, table.features, assignment), no_codebook(table, len(lines))
    for member in members:
        for epoch in range(n_epochs):
            rates = one_cycle(peak_rate, epoch, n_epochs, member.steps_per_epoch)
            member.train_epoch(empty, rates, target=target, huber_width=_TEACHING_HUBER_WIDTH)


def _descend(
    members: list[Member], lines: Floats, n_epochs: int, peak_rate: float, tick: Callable[[], None]
) -> tuple[Floats, Floats]:
    """The members take turns on V with one codebook. Returns its lines, and V by epoch."""
    codebook, losses = Codebook(lines), np.zeros(n_epochs)
    for epoch in range(n_epochs):
        cycle = one_cycle(1.0, epoch, n_epochs, members[0].steps_per_epoch)
        for member in members:
            losses[epoch] += member.train_epoch(codebook, peak_rate * cycle, _CODEBOOK_RATE * cycle)
        tick()
    return codebook.lines, losses / len(members)


def _student(
    member: Member, taught: Table, settings: ProxySettings, rng: np.random.Generator
) -> Member:
    """A member that goes on with a teacher's labels, which carry no noise to guard against."""
    settings = replace(settings, dropout=0.0)
    student = Member(taught, np.empty(0, np.intp), member.encoding, settings, rng, _STUDY_STEPS)
    student.learner = member.learner
    return student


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
    epochs_done, n_ticks = count(1), plan.warm_epochs + plan.study_epochs + plan.joint_epochs

    def tick() -> None:
        progress("Training the proxy", next(epochs_done), n_ticks)

    warm_up(members, no_codebook(table, n_rules), plan.warm_epochs, settings, tick)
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
    held_out, joint_rate = np.full(n_rows, np.nan), _JOINT_RATE_SHARE * settings.learning_rate
    studies = plan.study_epochs > 0 and n_rules > 1 and not seeded
    if studies and (taught := lessons(members, rng)) is not None:
        # The teacher has seen every row, so this is the last moment at which any is held out.
        for member in members:
            held_out[member.validation] = member.held_out(lines)
        student = _student(members[0], taught, settings, rng)
        warm_up([student], no_codebook(table, n_rules), plan.study_epochs, settings, tick)
        lines = distil_lines(taught.features, student.values(student.rows), taught.weights, n_rules)
        lines, losses = _descend([student], lines, plan.joint_epochs, joint_rate, tick)
        return Training(ProxyRules(lines, [student.network], encoding), held_out, losses)

    for _ in range(plan.study_epochs):
        tick()
    lines, losses = _descend(members, lines, plan.joint_epochs, joint_rate, tick)

    def finish(routers: list[Member], rows: Ints) -> Floats:
        if n_rules == 1:
            return fit_line(table.features[rows], table.target[rows], table.weights[rows])[None]
        return polish(lines, routers, rows) if seeded else lines

    for member in members:
        held_out[member.validation] = member.held_out(finish([member], member.rows))
    networks = [member.network for member in members]
    rules = ProxyRules(finish(members, np.arange(n_rows)), networks, encoding)
    return Training(rules, held_out if len(validated) else None, losses)
