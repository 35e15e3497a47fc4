"""A start for data that truly follow a few lines: find the lines, then fence in their rows."""

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.rules._regions._mixture import fit_fence, line_likelihoods
from steadfit.rules._regions._rules import RegionRules
from steadfit.rules._regions._sample import Sample
from steadfit.rules._seeding import seed_lines

_RIDGE = 1e-5
# A further region must remove this share of the fence's loss, and this much in nats a row.
_SHARE_TO_GAIN = 0.25
_NATS_TO_GAIN = 0.02


def seeded_starts(sample: Sample, n_rules: int, rng: np.random.Generator) -> list[RegionRules]:
    """Rules with one region each, and then, if they fit far better, rules with more."""
    lines, assignment = seed_lines(sample.features, sample.target, sample.weights, n_rules, rng)
    likelihoods = line_likelihoods(sample, lines)

    def fence(labels: Ints, owner: Ints) -> tuple[RegionRules, float]:
        start = RegionRules(lines, _nearest_centre(sample, labels, len(owner)), owner)
        return fit_fence(sample, start, likelihoods, _RIDGE)

    def split(labels: Ints, owner: Ints, region: int) -> tuple[Ints, Ints]:
        return _halve(sample, labels, region, len(owner)), np.append(owner, owner[region])

    def worthwhile(new_loss: float, loss: float) -> bool:
        return loss - new_loss > max(_SHARE_TO_GAIN * loss, _NATS_TO_GAIN)

    layout = all_split = (assignment, np.arange(n_rules))
    simple, loss = fence(*layout)
    for rule in range(n_rules):
        all_split = split(*all_split, rule)
    if not worthwhile(fence(*all_split)[1], loss):
        return [simple]

    starts = [simple]
    for _ in range(n_rules):
        layouts = [split(*layout, region) for region in range(len(layout[1]))]
        fences = [fence(*option) for option in layouts]
        best = int(np.argmin([new_loss for _, new_loss in fences]))
        if not worthwhile(fences[best][1], loss):
            break
        layout, (rules, loss) = layouts[best], fences[best]
        starts = [simple, rules]
    return starts


def _halve(sample: Sample, labels: Ints, region: int, new_label: int) -> Ints:
    """Cut a region's rows across the direction in which they spread most."""
    rows = np.flatnonzero(labels == region)
    labels = labels.copy()
    if len(rows) > 1:
        centred = sample.features[rows] - sample.features[rows].mean(axis=0)
        direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        labels[rows[centred @ direction > 0]] = new_label
    return labels


def _nearest_centre(sample: Sample, labels: Ints, n_regions: int) -> Floats:
    members = labels == np.arange(n_regions)[:, None]
    centres = members @ sample.features / np.maximum(members.sum(axis=1), 1)[:, None]
    return np.column_stack([centres, -(centres**2).sum(axis=1) / 2])
