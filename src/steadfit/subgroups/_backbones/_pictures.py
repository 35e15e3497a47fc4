"""Image files as upright 8-bit RGB pictures."""

import io
import os
import struct

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from steadfit._core.errors import InputError

THUMBNAIL_SIDE = 64
# Pillow would hand PostScript to another program, whatever the file's name.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, struct.error)


class UnusableInput(InputError):
    """One input that cannot be embedded. The message is the reason, without the input."""


def read_picture(path: str | os.PathLike[str]) -> Image.Image:
    Image.init()
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as file:
            return _as_rgb(ImageOps.exif_transpose(file))
    except UnidentifiedImageError as error:
        raise UnusableInput("not an image, or in an unknown format") from error
    except Image.DecompressionBombError as error:
        raise UnusableInput("too many pixels") from error
    except _DECODING_ERRORS as error:
        raise UnusableInput(getattr(error, "strerror", None) or "damaged image") from error


def thumbnail(path: str | os.PathLike[str]) -> bytes:
    """A PNG of at most 64 pixels a side."""
    try:
        picture = read_picture(os.path.expanduser(path))
    except UnusableInput as error:
        raise InputError(f"Cannot read {path}: {error}. Replace the file.") from error
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    # Rebuilt from its pixels, so that no metadata reaches a report.
    stream = io.BytesIO()
    Image.fromarray(np.asarray(picture)).save(stream, "PNG")
    return stream.getvalue()


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        return _as_eight_bits(picture).convert("RGB")
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    return picture.convert("RGB")


def _as_eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit photo white."""
    levels = np.nan_to_num(np.asarray(picture, dtype=np.float64), posinf=0, neginf=0)
    black = min(levels.min(), 0)
    whites = (1, 255, 65535) if picture.mode == "F" else (65535,)
    white = next((level for level in whites if levels.max() <= level), levels.max())
    return Image.fromarray(np.rint(255 * (levels - black) / (white - black)).astype(np.uint8))
