"""The new mix of a continuous outcome, from labelled old rows and unlabelled new ones."""

from steadfit.shift._continuous._estimate import estimate_continuous_mix

__all__ = ["estimate_continuous_mix"]
