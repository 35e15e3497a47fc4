"""Diverse Prototypical Ensembles (arXiv 2505.23027), as the paper and as its code state them."""

from steadfit.subgroups._dpe._ensemble import train_dpe
from steadfit.subgroups._dpe._fitted import DpeHead
from steadfit.subgroups._dpe._settings import PRESETS, DpeSettings

__all__ = ["PRESETS", "DpeHead", "DpeSettings", "train_dpe"]
