"""The settings of DPE, and the two published readings of them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class DpeSettings:
    # Whether IPS takes the absolute value of each inner product, or of their sum.
    ips: Literal["each_pair", "after_summing"]
    ips_weight: float
    ips_decay: float
    norm_penalty: float
    bootstrap: bool
    fresh_subsets: bool = True
    # Balance subsets over class × group when groups are given: the package's `train_attr`.
    balance_groups: bool = False
    n_members: int = 15
    epochs: int = 20
    batch_size: int = 256
    learning_rate: float = 1e-3
    momentum: float = 0.9
    inverse_temperature: float = 30.0
    initial_spread: float = 0.01

    def ips_weight_after(self, n_frozen: int) -> float:
        """The second member is the first with a neighbour, and has the full weight."""
        return self.ips_weight / (1 + self.ips_decay * max(n_frozen - 1, 0))


PRESETS = {
    "paper": DpeSettings(
        ips="each_pair", ips_weight=1.0, ips_decay=0.0, norm_penalty=0.0, bootstrap=True
    ),
    "authors": DpeSettings(
        ips="after_summing", ips_weight=5e4, ips_decay=0.05, norm_penalty=10.0, bootstrap=False
    ),
}
