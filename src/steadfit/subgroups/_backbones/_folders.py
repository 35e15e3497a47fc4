"""A folder of images, sorted by class, as a table."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from steadfit._core.errors import DataWarning, InputError

# HEIC cannot be decoded, but such photos should be reported and not silently passed over.
_SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".jp2", ".heic", ".heif"),
}
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")


def image_folder(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The images in `path`/CLASS or `path`/SPLIT/CLASS, at any depth, in sorted order.

    The columns are `path` (relative to the folder), `label` and, in the second layout, `split`.
    """
    root = Path(path).expanduser()
    if not root.is_dir():
        raise InputError(f"There is no folder {path}. Name one that has a folder per class.")
    files = sorted(file.relative_to(root).parts for file in _images_under(root))
    tops = {parts[0].lower() for parts in files if len(parts) > 1}
    depth = int(tops <= _SPLITS.keys())
    labelled = [parts for parts in files if len(parts) > depth + 1]
    if not labelled:
        raise InputError(
            f"{path} has no images in class folders. Arrange them as CLASS/photo.jpg or "
            "train/CLASS/photo.jpg, or list their paths and labels in a table."
        )
    if strays := len(files) - len(labelled):
        message = f"Images outside any class folder were left out: {strays:,}."
        warnings.warn(message, DataWarning, stacklevel=2)
    table = pd.DataFrame(
        [("/".join(parts), parts[depth]) for parts in labelled], columns=["path", "label"]
    )
    if depth:
        table["split"] = [_SPLITS[parts[0].lower()] for parts in labelled]
    return table


def _images_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:  # a link back up the tree
        return
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Check its permissions."
        ) from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _images_under(entry, (*above, folder.resolve()))
        elif entry.suffix.lower() in _SUFFIXES:
            yield entry
