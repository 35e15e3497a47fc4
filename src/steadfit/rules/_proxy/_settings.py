"""What can be set, and the two presets."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ProxySettings:
    """The fields are described in docs/cg-clr.md."""

    start: Literal["warm", "uniform"] = "warm"
    hidden: tuple[int, ...] = (128, 128, 128)
    n_bins: int = 48
    n_waves: int = 8
    dropout: float = 0.1
    learning_rate: float = 6e-3
    weight_decay: float = 0.1
    batch_size: int = 256
    n_members: int = 3
    alignment: float = 1.0
    max_epochs: int | None = None
    early_stopping: bool = True
    patience: int = 1000
    validation_share: float = 0.1


PRESETS = {
    "default": ProxySettings(),
    "paper": ProxySettings(
        start="uniform",
        hidden=(64, 64, 64),
        n_bins=0,
        n_waves=0,
        dropout=0.2,
        learning_rate=1e-3,
        weight_decay=0.0,
        n_members=1,
        max_epochs=10_000,
        validation_share=0.25,
    ),
}
