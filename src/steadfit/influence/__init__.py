"""Which rows carry an estimate: the audit, and the exact kernel under it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steadfit.influence._kernel import (
    InfluencePath,
    InfluentialSet,
    influence_path,
    most_influential_set,
)

if TYPE_CHECKING:
    from steadfit.influence._audit import audit
    from steadfit.influence._result import (
        AuditResult,
        AuditTable,
        Finding,
        FixedResiduals,
        Move,
        Surprise,
    )
    from steadfit.influence._table import audit_terms

__all__ = [
    "AuditResult",
    "AuditTable",
    "Finding",
    "FixedResiduals",
    "InfluencePath",
    "InfluentialSet",
    "Move",
    "Surprise",
    "audit",
    "audit_terms",
    "influence_path",
    "most_influential_set",
]


def __getattr__(name: str) -> Any:
    """The audit loads on first use, so that the kernel alone needs no frames or formulas."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = {"audit": "_audit", "audit_terms": "_table"}.get(name, "_result")
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
