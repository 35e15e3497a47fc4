"""The class shares in unlabelled rows, from labelled rows with other shares."""

from steadfit.shift._classes._estimate import METHODS, estimate_class_mix, mix_from_probabilities
from steadfit.shift._classes._scorer import fit_scorer

__all__ = ["METHODS", "estimate_class_mix", "fit_scorer", "mix_from_probabilities"]
