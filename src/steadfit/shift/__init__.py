"""Has the outcome mix changed, and what is the right model for the new one."""

from steadfit.shift._adapter import TargetShiftAdapter
from steadfit.shift._estimate import estimate_target_shift
from steadfit.shift._estimators import TargetShiftKernelClassifier, TargetShiftKernelRidge
from steadfit.shift._mix import adjust_probabilities
from steadfit.shift._monitor import monitor_target_shift
from steadfit.shift._plan import LabelPlan
from steadfit.shift._result import Correction, CovariateShift, LabelCheck
from steadfit.shift._series import Batch, ShiftSeries
from steadfit.shift._view import ShiftResult

__all__ = [
    "Batch",
    "Correction",
    "CovariateShift",
    "LabelCheck",
    "LabelPlan",
    "ShiftResult",
    "ShiftSeries",
    "TargetShiftAdapter",
    "TargetShiftKernelClassifier",
    "TargetShiftKernelRidge",
    "adjust_probabilities",
    "estimate_target_shift",
    "monitor_target_shift",
]
