"""A few linear rules, each owning convex regions with explicit borders."""

from steadfit.rules._regions._rules import RegionRules
from steadfit.rules._regions._train import train_region_rules

__all__ = ["RegionRules", "train_region_rules"]
