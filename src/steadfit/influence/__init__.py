"""Which rows carry an estimate: the audit, and the exact kernel under it."""

from steadfit.influence._audit import audit
from steadfit.influence._kernel import (
    InfluencePath,
    InfluentialSet,
    influence_path,
    most_influential_set,
)
from steadfit.influence._result import AuditResult, Finding, Move

__all__ = [
    "AuditResult",
    "Finding",
    "InfluencePath",
    "InfluentialSet",
    "Move",
    "audit",
    "influence_path",
    "most_influential_set",
]
