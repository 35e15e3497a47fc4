"""What a proof establishes."""

from dataclasses import dataclass

from steadfit._core.types import Ints


@dataclass(frozen=True)
class Certificate:
    """No set of fewer than `lower_bound` units meets the goal. At `n_units`, no set does."""

    lower_bound: int = 1
    method: str | None = None
    """How it was proven, as a phrase; None when nothing was."""
    witness: Ints | None = None
    """A set that the proof came across and that may meet the goal. It still needs a refit."""
