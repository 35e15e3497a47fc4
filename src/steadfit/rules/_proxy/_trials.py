"""Codebooks of any size for one proxy, so that choosing K trains one network a fold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steadfit.rules._proxy._distil import distil_lines, probe_rows
from steadfit.rules._proxy._few_lines import polish_lines, prefers_seeded
from steadfit.rules._proxy._member import Member, Table, validation_sets
from steadfit.rules._proxy._network import fit_encoding, with_intercept
from steadfit.rules._proxy._plan import MOST_STEPS_PER_EPOCH, plan_training
from steadfit.rules._proxy._rules import ProxyRules, proxy_values
from steadfit.rules._proxy._settings import ProxySettings
from steadfit.rules._proxy._warm_up import no_codebook, warm_up
from steadfit.rules._rule_set import Data
from steadfit.rules._seeding import seed_lines


def codebooks_for_one_proxy(
    data: Data, settings: ProxySettings, rng: np.random.Generator, effort: float
) -> Callable[[int], ProxyRules]:
    """Fit the proxy's prediction, and return what gives it a codebook of a chosen size."""
    features, target, weights = data
    table = Table(features, with_intercept(features), target, weights)
    plan = plan_training(len(target), settings, effort)
    settings = replace(settings, batch_size=plan.batch_size)
    encoding = fit_encoding(table.design, settings)
    [validation] = validation_sets(len(target), 1, plan.validation_rows, rng)
    member = Member(table, validation, encoding, settings, rng, MOST_STEPS_PER_EPOCH)
    warm_up([member], no_codebook(table, 1), plan.warm_epochs, settings, lambda: None)
    probes, probe_weights = probe_rows(features, weights, rng)
    values = proxy_values([member.network], encoding, probes)

    def with_codebook(n_rules: int) -> ProxyRules:
        lines = distil_lines(probes, values, probe_weights, n_rules)
        if len(validation):
            rows = member.rows
            seeded, _ = seed_lines(features[rows], target[rows], weights[rows], n_rules, rng)
            rules = ProxyRules(seeded, [member.network], encoding)
            seeded = polish_lines(rules, table, member.rows, rng)
            lines = seeded if prefers_seeded([member], seeded, lines) else lines
        return ProxyRules(lines, [member.network], encoding)

    return with_codebook
