"""The authors' procedure: a uniform codebook, and joint Adam steps on V from the first batch."""

import numpy as np

from steadfit._core.types import Progress
from steadfit.rules._proxy._member import Codebook, Member, Table, validation_sets
from steadfit.rules._proxy._network import fit_encoding
from steadfit.rules._proxy._rules import ProxyRules
from steadfit.rules._proxy._settings import ProxySettings
from steadfit.rules._rule_set import Training

_EPOCHS = 10_000


def train_from_uniform_start(
    table: Table,
    n_rules: int,
    settings: ProxySettings,
    rng: np.random.Generator,
    progress: Progress,
    effort: float,
) -> Training:
    n_rows, n_features = table.features.shape
    (validation,) = validation_sets(n_rows, 1, int(n_rows * settings.validation_share), rng)
    member = Member(table, validation, fit_encoding(table.design, settings), settings, rng)
    codebook = Codebook(rng.uniform(-1 / n_rules, 1 / n_rules, (n_rules, n_features + 1)))
    n_epochs = max(1, round(effort * (settings.max_epochs or _EPOCHS)))
    stops_early = settings.early_stopping and len(validation) > 0

    losses = []
    best_error, best_epoch, best = np.inf, 0, (member.learner, codebook.learner)
    for epoch in range(n_epochs):
        losses.append(member.train_epoch(codebook, settings.learning_rate, settings.learning_rate))
        progress("Training the proxy", epoch + 1, n_epochs)
        if stops_early:
            error = member.validation_error(member.held_out(codebook.lines))
            if error < best_error:
                best_error, best_epoch, best = error, epoch, (member.learner, codebook.learner)
            elif epoch - best_epoch >= effort * settings.patience:
                progress("Training the proxy", n_epochs, n_epochs)
                break
    if stops_early:
        member.learner, codebook.learner = best

    held_out = np.full(n_rows, np.nan)
    held_out[validation] = member.held_out(codebook.lines)
    rules = ProxyRules(codebook.lines, [member.network], member.encoding)
    return Training(rules, held_out if len(validation) else None, np.array(losses))
