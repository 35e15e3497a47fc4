"""Exact most influential sets for fixed residuals. Arrays in, frozen results out."""

from steadfit.influence._kernel._dinkelbach import Selection
from steadfit.influence._kernel._path import InfluencePath, influence_path
from steadfit.influence._kernel._set import InfluentialSet, most_influential_set
from steadfit.influence._kernel._solve import maximise_ratio
from steadfit.influence._kernel._validity import largest_valid_k

__all__ = [
    "InfluencePath",
    "InfluentialSet",
    "Selection",
    "influence_path",
    "largest_valid_k",
    "maximise_ratio",
    "most_influential_set",
]
