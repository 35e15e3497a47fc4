"""Which rows carry an estimate: the audit, and the exact kernel under it."""

from steadfit.influence._audit import audit
from steadfit.influence._kernel import (
    InfluencePath,
    InfluentialSet,
    influence_path,
    most_influential_set,
)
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
