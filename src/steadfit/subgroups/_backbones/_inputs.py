"""The user's inputs as distinct pieces of content, and the reasons why some have none."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit._core.types import Progress
from steadfit.subgroups._backbones._pictures import UnusableInput


@dataclass(frozen=True)
class Contents:
    rows: dict[int, tuple[bytes, ...]]  # by position: a digest for each part of the input
    items: dict[bytes, str]  # by digest: a text, or the path of an image
    problems: dict[int, str]


def as_rows(inputs: Iterable[Any]) -> list[tuple[Any, ...]]:
    if isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable):
        raise InputError("The inputs must be a sequence of paths, texts or pairs. Pass a list.")
    if hasattr(inputs, "columns"):
        inputs = np.asarray(inputs, dtype=object)
    rows = [tuple(row) if isinstance(row, tuple | list | np.ndarray) else (row,) for row in inputs]
    widths = {len(row) for row in rows}
    if len(widths) > 1 or 0 in widths:
        raise InputError(
            f"The inputs have {' or '.join(map(str, sorted(widths)))} parts. "
            "Give every row the same number of parts, at least one."
        )
    return rows


def read_contents(kind: str, rows: list[tuple[Any, ...]], progress: Progress) -> Contents:
    identify = _identify_image if kind == "images" else _identify_text
    contents = Contents({}, {}, {})
    for position, row in enumerate(rows):
        if position % 256 == 0:
            progress(f"Reading {kind}", position, len(rows))
        try:
            parts = [identify(part) for part in row]
        except UnusableInput as error:
            contents.problems[position] = str(error)
        else:
            contents.rows[position] = tuple(digest for digest, _ in parts)
            contents.items.update(parts)
    return contents


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return pd.isna(value) is True


def _identify_text(value: Any) -> tuple[bytes, str]:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if _is_blank(value):
        raise UnusableInput("empty text")
    encoded = str(value).encode(errors="replace")  # tokenizers refuse lone surrogates
    return hashlib.sha256(encoded).digest(), encoded.decode()


def _identify_image(value: Any) -> tuple[bytes, str]:
    if _is_blank(value):
        raise UnusableInput("no path")
    if not isinstance(value, str | os.PathLike):
        raise UnusableInput("not a path")
    path = Path(os.path.expanduser(value))
    try:
        if not path.is_file():
            raise UnusableInput("not a file" if path.exists() else "no such file")
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest(), str(path)
    except OSError as error:
        raise UnusableInput(error.strerror or "unreadable file") from error


def feature_blocks(parts: list[Any]) -> list[Any]:
    """The blocks of a row's features, as arrays or tensors: u, v, |u − v| and u·v for a pair.

    The product is divided by the entries' typical size, so that all four share one scale.
    """
    if len(parts) != 2:
        return parts
    u, v = parts
    typical = ((u * u).mean(1) * (v * v).mean(1) + 1e-24) ** 0.25
    return [u, v, abs(u - v), u * v / typical[:, None]]
