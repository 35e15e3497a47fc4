"""Fitting the proxies' own prediction, before there is a codebook."""

from collections.abc import Callable

import numpy as np

from steadfit._core.types import Floats
from steadfit.rules._proxy._member import Codebook, Member, Table
from steadfit.rules._proxy._settings import ProxySettings

_CHEAP_CODEBOOK = 256
_CHECKS = 20
# An average tolerates more overfitting than its members do, so only a clear gain rolls them back.
_ROLLBACK_GAIN = 0.95


def one_cycle(peak: float, epoch: int, n_epochs: int, n_steps: int) -> Floats:
    """Linear up for a tenth of the steps, then linear down to zero."""
    time = (epoch + (np.arange(n_steps) + 0.5) / n_steps) / n_epochs
    return peak * np.minimum(time / 0.1, (1 - time) / 0.9)


def no_codebook(table: Table, n_rules: int) -> Codebook:
    """Empty, and where that is cheap, shaped like the real one: it saves a compilation."""
    capacity = n_rules if n_rules <= _CHEAP_CODEBOOK else 0
    return Codebook(np.empty((0, table.features.shape[1] + 1)), capacity)


def warm_up(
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
        rates = one_cycle(settings.learning_rate, epoch, n_epochs, members[0].steps_per_epoch)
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
