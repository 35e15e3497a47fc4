"""Ordinary risk minimisation on a network's last blocks and a linear head."""

import math
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from steadfit._core.errors import ConvergenceError, InputError
from steadfit._core.types import Ints, Progress
from steadfit.subgroups._backbones._inputs import feature_blocks
from steadfit.subgroups._backbones._networks import Network

_BATCH = 32
_PROBE_C = 0.01
_WARM_UP = 0.1


def train(
    network: Network,
    rows: list[tuple[str, ...]],
    vectors: np.ndarray,
    codes: Ints,
    n_classes: int,
    *,
    blocks: int | None,
    epochs: int,
    learning_rate: float,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Train in place, and return the changed weights and the head (intercepts in its last row).

    The network stays in evaluation mode: without dropout `rng` is the only source of chance,
    and small batches cannot disturb the normalisation statistics.
    """
    centre = vectors.mean(0)
    spread = float((vectors - centre).std()) or 1.0
    probe = _linear_probe((vectors - centre) / spread, codes, n_classes)
    head = torch.tensor(probe, device=network.device, requires_grad=True)
    shift = torch.tensor(centre, device=network.device)
    targets = torch.tensor(codes, dtype=torch.long, device=network.device)

    _last_blocks(network.module, blocks).requires_grad_(True)
    tuned = {name: each for name, each in network.module.named_parameters() if each.requires_grad}
    parameters = [head, *tuned.values()]
    optimiser = torch.optim.AdamW(parameters, lr=learning_rate)
    n_batches = math.ceil(len(rows) / _BATCH)
    batches = [
        batch
        for _ in range(epochs)
        for batch in np.array_split(rng.permutation(len(rows)), n_batches)
    ]
    with torch.enable_grad():
        for step, batch in enumerate(batches):
            done = (step + 0.5) / len(batches)
            rate = learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            optimiser.param_groups[0]["lr"] = rate
            columns = zip(*(rows[row] for row in batch), strict=True)
            parts = [network.forward([network.prepare(item) for item in each]) for each in columns]
            features = (torch.cat(feature_blocks(parts), dim=1) - shift) / spread
            loss = torch.nn.functional.cross_entropy(
                features @ head[:-1] + head[-1], targets[batch]
            )
            if not loss.isfinite():
                raise ConvergenceError("Fine-tuning diverged. Lower `learning_rate`.")
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            progress("Fine-tuning", step + 1, len(batches))
    network.module.requires_grad_(False)

    fitted = head.detach().cpu().numpy()
    slopes = fitted[:-1] / spread
    weights = {name: each.detach().cpu().numpy().copy() for name, each in tuned.items()}
    return weights, np.vstack([slopes, fitted[-1] - centre @ slopes])


def _linear_probe(features: np.ndarray, codes: Ints, n_classes: int) -> np.ndarray:
    """A head to start from: the gradients of a random one would damage the features."""
    model = LogisticRegression(C=_PROBE_C, max_iter=1000).fit(features, codes)
    fitted = np.vstack([model.coef_.T, model.intercept_])
    head = np.zeros((len(fitted), n_classes), dtype=np.float32)
    head[-1] = -math.log(len(codes))  # a class with no rows starts out improbable
    head[:, model.classes_] = np.hstack([-fitted, fitted]) / 2 if fitted.shape[1] == 1 else fitted
    return head


def _last_blocks(module: Any, count: int | None) -> Any:
    """The end of the network's largest stack of blocks: by default, its last quarter."""
    stacks = [each for each in module.modules() if isinstance(each, torch.nn.ModuleList)]
    if not stacks:
        raise InputError("This model has no stack of blocks to fine-tune. Choose another model.")
    stack = max(stacks, key=lambda each: sum(weight.numel() for weight in each.parameters()))
    return stack[-(count or math.ceil(len(stack) / 4)) :]
