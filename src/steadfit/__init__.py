"""Steadfit shows where a model's answer depends on who is in the data, and repairs it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
from steadfit._version import __version__

if TYPE_CHECKING:
    from steadfit import describe, influence, rules, shift, subgroups
    from steadfit._joins import audit_rule, audit_under_shift
    from steadfit.describe import describe_rows
    from steadfit.influence import audit, audit_terms
    from steadfit.rules import ClusterwiseRegressor, RegionRegressor
    from steadfit.shift import (
        TargetShiftAdapter,
        TargetShiftKernelClassifier,
        TargetShiftKernelRidge,
        estimate_target_shift,
    )
    from steadfit.storage import load, save
    from steadfit.subgroups import BackboneClassifier, PrototypeEnsembleClassifier, audit_subgroups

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
    "TargetShiftAdapter",
    "TargetShiftKernelClassifier",
    "TargetShiftKernelRidge",
    "__version__",
    "audit",
    "audit_rule",
    "audit_subgroups",
    "audit_terms",
    "audit_under_shift",
    "describe",
    "describe_rows",
    "estimate_target_shift",
    "influence",
    "load",
    "rules",
    "save",
    "shift",
    "subgroups",
]

# Loaded on first use, so that `--help` is quick and one method never loads another's libraries.
_PACKAGES = ("describe", "influence", "rules", "shift", "subgroups")
_HOMES = {
    "audit": "influence",
    "audit_terms": "influence",
    "ClusterwiseRegressor": "rules",
    "RegionRegressor": "rules",
    "TargetShiftAdapter": "shift",
    "TargetShiftKernelClassifier": "shift",
    "TargetShiftKernelRidge": "shift",
    "estimate_target_shift": "shift",
    "BackboneClassifier": "subgroups",
    "PrototypeEnsembleClassifier": "subgroups",
    "audit_subgroups": "subgroups",
    "audit_rule": "_joins",
    "audit_under_shift": "_joins",
    "describe_rows": "describe",
    "load": "storage",
    "save": "storage",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"steadfit.{name}")
    if name in _HOMES:
        return getattr(import_module(f"steadfit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'steadfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
