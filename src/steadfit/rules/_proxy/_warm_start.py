"""The default procedure: fit the proxies, seed the codebook, then train both on V."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from steadfit._core.types import Floats, Ints, Progress
from steadfit.rules._proxy._distil import distil_lines
from steadfit.rules._proxy._member import Codebook, Member, Table, validation_sets
from steadfit.rules._proxy._network import fit_encoding
from steadfit.rules._proxy._rules import ProxyRules, nearest_lines, proxy_values
from steadfit.rules._proxy._settings import ProxySettings
from steadfit.rules._rule_set import Training, apply_lines
from steadfit.rules._seeding import refit_lines, seed_lines

_FEW_RULES = 8
GAIN = 1.0
STEPS = 3000
MARGIN = 1.1


def _one_cycle(peak: float, epoch: int, n_epochs: int, n_steps: int) -> Floats:
    time = (epoch + (np.arange(n_steps) + 0.5) / n_steps) / n_epochs
    return peak * np.minimum(time / 0.1, (1 - time) / 0.9)


def _warm_up(member, n_epochs, settings, tick):
    empty = Codebook(np.empty((0, member.table.features.shape[1] + 1)))
    best_error, best = np.inf, member.learner
    for epoch in range(n_epochs):
        member.train_epoch(empty, _one_cycle(settings.learning_rate, epoch, n_epochs, member.steps_per_epoch))
        tick()


def train_from_warm_start(table, n_rules, settings, rng, progress, effort):
    n_rows = len(table.target)
    encoding = fit_encoding(table.design, settings, GAIN)
    members = [Member(table, v, encoding, settings, rng) for v in validation_sets(n_rows, settings.n_members, settings.validation_share, rng)]
    n_epochs = max(1, round(effort * (settings.max_epochs or min(100, STEPS // members[0].steps_per_epoch))))
    for member in members:
        _warm_up(member, n_epochs, settings, lambda: None)
    values = proxy_values([m.network for m in members], encoding, table.features)
    codebook = Codebook(distil_lines(table.features, values, table.weights, n_rules))
    losses = [np.mean([m.train_epoch(codebook, 1e-4, 1e-4) for m in members]) for _ in range(3)]
    held_out = np.full(n_rows, np.nan)
    for m in members:
        held_out[m.validation] = m.held_out(codebook.lines)
    return Training(ProxyRules(codebook.lines, [m.network for m in members], encoding), held_out, np.array(losses))
