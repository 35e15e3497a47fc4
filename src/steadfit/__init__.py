"""Steadfit shows where a model's answer depends on who is in the data, and repairs it."""

from typing import TYPE_CHECKING

from steadfit._core.errors import (
    AssumptionWarning,
    ConvergenceError,
    ConvergenceWarning,
    DataWarning,
    IdentificationError,
    InputError,
    SteadfitError,
    SteadfitWarning,
)
from steadfit._core.lazy import lazy_names
from steadfit._version import __version__

if TYPE_CHECKING:
    from steadfit import describe, estimators, influence, rules, shift, subgroups
    from steadfit._joins import audit_rule, audit_under_shift
    from steadfit.describe import describe_rows
    from steadfit.influence import audit, audit_models, audit_terms
    from steadfit.rules import ClusterwiseRegressor, RegionRegressor
    from steadfit.shift import (
        TargetShiftAdapter,
        TargetShiftKernelClassifier,
        TargetShiftKernelRidge,
        estimate_target_shift,
        monitor_target_shift,
    )
    from steadfit.storage import load, save
    from steadfit.subgroups import (
        BackboneClassifier,
        PrototypeEnsembleClassifier,
        SubgroupAdapter,
        audit_subgroups,
    )

__all__ = [
    "AssumptionWarning",
    "BackboneClassifier",
    "ClusterwiseRegressor",
    "ConvergenceError",
    "ConvergenceWarning",
    "DataWarning",
    "IdentificationError",
    "InputError",
    "PrototypeEnsembleClassifier",
    "RegionRegressor",
    "SteadfitError",
    "SteadfitWarning",
    "SubgroupAdapter",
    "TargetShiftAdapter",
    "TargetShiftKernelClassifier",
    "TargetShiftKernelRidge",
    "__version__",
    "audit",
    "audit_models",
    "audit_rule",
    "audit_subgroups",
    "audit_terms",
    "audit_under_shift",
    "describe",
    "describe_rows",
    "estimate_target_shift",
    "estimators",
    "influence",
    "load",
    "monitor_target_shift",
    "rules",
    "save",
    "shift",
    "subgroups",
]

# Loaded on first use, so that `--help` is quick and one method never loads another's libraries.
__getattr__ = lazy_names(
    __name__,
    {
        "_joins": ["audit_rule", "audit_under_shift"],
        "describe": ["describe_rows"],
        "influence": ["audit", "audit_models", "audit_terms"],
        "rules": ["ClusterwiseRegressor", "RegionRegressor"],
        "shift": [
            "TargetShiftAdapter",
            "TargetShiftKernelClassifier",
            "TargetShiftKernelRidge",
            "estimate_target_shift",
            "monitor_target_shift",
        ],
        "storage": ["load", "save"],
        "subgroups": [
            "BackboneClassifier",
            "PrototypeEnsembleClassifier",
            "SubgroupAdapter",
            "audit_subgroups",
        ],
    },
    subpackages=["describe", "estimators", "influence", "rules", "shift", "subgroups"],
)
__dir__ = __all__.copy
