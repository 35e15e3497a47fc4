"""The way in to training, which keeps JAX unloaded until it is called."""

import numpy as np

from steadfit._core.types import Floats, Progress, no_progress
from steadfit.rules._proxy._network import with_intercept
from steadfit.rules._proxy._settings import ProxySettings
from steadfit.rules._rule_set import Training


def train_proxy_rules(
    features: Floats,
    target: Floats,
    weights: Floats,
    n_rules: int,
    settings: ProxySettings,
    rng: np.random.Generator,
    progress: Progress = no_progress,
    effort: float = 1.0,
) -> Training:
    """Fit CG-CLR to standardised arrays. `effort` scales the number of epochs."""
    from steadfit.rules._proxy._member import Table
    from steadfit.rules._proxy._uniform_start import train_from_uniform_start
    from steadfit.rules._proxy._warm_start import train_from_warm_start

    train = train_from_uniform_start if settings.start == "uniform" else train_from_warm_start
    table = Table(features, with_intercept(features), target, weights)
    return train(table, n_rules, settings, rng, progress, effort)
