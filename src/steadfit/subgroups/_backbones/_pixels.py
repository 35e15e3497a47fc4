"""A model's own preprocessing recipe, carried out with Pillow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

# A convolutional network takes any size, and costs in proportion to the pixels it is given.
_ANY_SIZE = ("resnet", "regnet", "convnext", "convnextv2")
_SMALL_PICTURE = 48
_SIDE_FOR_SMALL_PICTURES = 128
_CONVNEXT_WARPS_FROM = 384


@dataclass(frozen=True)
class PixelRecipe:
    """Resize to a shortest edge or to (width, height), crop the centre, and standardise."""

    resize: int | tuple[int, int]
    crop: tuple[int, int]
    resample: Image.Resampling
    scale: np.ndarray
    offset: np.ndarray
    takes_any_size: bool

    @classmethod
    def from_settings(cls, settings: dict[str, Any], model_type: str) -> "PixelRecipe":
        size = settings["size"]
        edge = size.get("shortest_edge") if isinstance(size, dict) else size
        crop = _width_and_height(size)
        resize: int | tuple[int, int] = crop
        if settings.get("crop_pct") and edge and edge < _CONVNEXT_WARPS_FROM:
            resize = int(edge / settings["crop_pct"])
        elif settings.get("do_center_crop") and "crop_size" in settings:
            resize, crop = edge or crop, _width_and_height(settings["crop_size"])
        scale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
        mean, std = np.zeros(3), np.ones(3)
        if settings.get("do_normalize", True):
            mean, std = mean + settings.get("image_mean", 0.5), std * settings.get("image_std", 0.5)
        resample = Image.Resampling(settings.get("resample", Image.Resampling.BILINEAR))
        return cls(resize, crop, resample, scale / std, -mean / std, model_type in _ANY_SIZE)

    def __call__(self, picture: Image.Image) -> np.ndarray:
        """Height × width × 3 standardised values."""
        size = np.array(picture.size)
        resized = np.array(
            self.resize if isinstance(self.resize, tuple) else size * self.resize // size.min()
        )
        corner = np.maximum(resized - self.crop, 0) // 2
        # Cropping while resizing keeps a long thin picture from filling the memory.
        box = np.array([corner, np.minimum(corner + self.crop, resized)]) * size / resized
        width, height = self.crop
        if self.takes_any_size and size.max() <= _SMALL_PICTURE:
            width, height = (min(side, _SIDE_FOR_SMALL_PICTURES) for side in self.crop)
        pixels = np.asarray(picture.resize((width, height), self.resample, tuple(box.ravel())))
        return pixels * self.scale.astype(np.float32) + self.offset.astype(np.float32)


def _width_and_height(size: int | dict[str, int]) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    if "shortest_edge" in size:
        return size["shortest_edge"], size["shortest_edge"]
    return size["width"], size["height"]
