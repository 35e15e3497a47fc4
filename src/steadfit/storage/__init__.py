"""Model files: arrays as safetensors and the rest as JSON, never pickle."""

from steadfit.storage._files import load, save

__all__ = ["load", "save"]
