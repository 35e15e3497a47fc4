"""Exact most influential sets for fixed residuals. Arrays in, frozen results out."""

from ._dinkelbach import Selection
from ._path import InfluencePath, influence_path
from ._set import InfluentialSet, most_influential_set
from ._solve import maximise_ratio
from ._validity import largest_valid_k

__all__ = [
    "InfluencePath",
    "InfluentialSet",
    "Selection",
    "influence_path",
    "largest_valid_k",
    "maximise_ratio",
    "most_influential_set",
]
