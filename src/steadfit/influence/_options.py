"""An audit's options that do not define the model, checked before any work starts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from steadfit._core.errors import InputError

FINDINGS = ("sign_flip", "significance_change", "significant_reversal")
_SHORT_NAMES = dict(zip(("sign", "significance", "reversal"), FINDINGS, strict=True))
_EFFORTS = {"low": 0.25, "normal": 1.0, "high": 10.0}


@dataclass(frozen=True, kw_only=True)
class Options:
    alpha: float
    threshold: float
    findings: str | Sequence[str]
    effort: str | float
    k: int | None
    share: float | None
    random_state: int | None

    def __post_init__(self) -> None:
        if not _is_between(self.alpha, 0, 1):
            raise InputError(f"`alpha` must lie between 0 and 1, as 0.05 does; got {self.alpha}.")
        if not _is_between(self.threshold, -math.inf, math.inf):
            raise InputError("`threshold` must be a finite number.")
        if self.k is not None and self.share is not None:
            raise InputError("Give `k` or `share`, not both.")
        if self.k is not None and (not isinstance(self.k, Integral) or self.k < 1):
            raise InputError(f"`k` must be a whole number of at least 1; got {self.k}.")
        if self.share is not None and not _is_between(self.share, 0, 1):
            raise InputError(f"`share` must lie between 0 and 1 (0.01 is 1%); got {self.share}.")
        seed = self.random_state
        if seed is not None and (not isinstance(seed, Integral) or seed < 0):
            raise InputError(f"The seed must be a whole number of at least 0; got {seed!r}.")
        self.wanted()
        self.effort_factor()

    def wanted(self) -> list[str]:
        if isinstance(self.findings, str):
            names = self.findings.replace(",", " ").split()
        elif isinstance(self.findings, Iterable):
            names = list(map(str, self.findings))
        else:
            names = [str(self.findings)]
        names = [_SHORT_NAMES.get(name, name.replace("-", "_")) for name in names]
        for name in set(names) - {*FINDINGS, "all", "none"}:
            raise InputError(f"Unknown finding {name!r}. Choose all, none, {', '.join(FINDINGS)}.")
        return [name for name in FINDINGS if name in names or "all" in names]

    def effort_factor(self) -> float:
        factor = _EFFORTS.get(self.effort, 0) if isinstance(self.effort, str) else self.effort
        if not _is_between(factor, 0, math.inf):
            raise InputError(
                f"`effort` must be low, normal, high or a positive multiple of normal; "
                f"got {self.effort!r}."
            )
        return float(factor)

    def move_size(self, n_units: int, noun: str) -> int | None:
        """How many units the largest moves remove, if they were asked for."""
        size = self.k if self.share is None else math.floor(self.share * n_units + 1e-9)
        if size == 0:
            raise InputError(
                f"A share of {self.share:g} is less than one of the {n_units:,} {noun}. Raise it."
            )
        if size is not None and size >= n_units:
            raise InputError(
                f"Cannot remove {size:,} of {n_units:,} {noun}: nothing would be left to fit. "
                "Choose a smaller k."
            )
        return size


def _is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high
