"""The steps that every analysis shares: read, gather warnings, deliver."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steadfit._core.errors import InputError, SteadfitWarning
from steadfit._core.outputs import write_atomically
from steadfit.cli._features import FeatureFlags
from steadfit.cli._options import OutputFlags, ReadFlags
from steadfit.report._wording import printable

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from steadfit.report._summary import Summary
    from steadfit.tables._supervised import Supervised


def read(path: Path, flags: ReadFlags) -> pd.DataFrame:
    from steadfit.tables._read import ReadOptions, read_table

    return read_table(path, ReadOptions(**asdict(flags)))


def read_examples(
    path: Path, flags: ReadFlags, embeddings: Path | None = None
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """A table, a folder of images or a file of embeddings; and the embeddings, if there are any."""
    from steadfit.tables._arrays import SUFFIXES, read_embeddings
    from steadfit.tables._frames import FOLDER

    matrix = None
    if path.is_dir():
        from steadfit.subgroups._backbones import image_folder

        frame = image_folder(path)
    elif path.suffix.lower() in SUFFIXES:
        matrix, frame = read_embeddings(path)
    else:
        frame = read(path, flags)
    frame.attrs[FOLDER] = str(path if path.is_dir() else path.parent)
    if embeddings is not None:
        matrix, _ = read_embeddings(embeddings)
        if len(matrix) != len(frame):
            raise InputError(
                f"{embeddings} has {len(matrix):,} rows and {path} has {len(frame):,}. "
                "Give one embedding for each row, in the same order."
            )
    return frame, matrix


def read_supervised(
    path: Path,
    flags: ReadFlags,
    target: str,
    columns: FeatureFlags,
    where: str | None,
    reserved: Iterable[str | None] = (),
) -> tuple[pd.DataFrame, Supervised]:
    """The whole table, and its division into features and target."""
    from steadfit.tables._supervised import prepare

    frame = read(path, flags)
    table = prepare(frame, target, **vars(columns), where=where, reserved=reserved)
    table.record.warn()
    return frame, table


def read_settings(path: Path, flags: ReadFlags) -> dict[str, Any]:
    """How the data were read. Reports get passed on, so they do not name the user's folders."""
    given = {name: value for name, value in asdict(flags).items() if value is not None}
    return {"data": path.name, **given}


@contextmanager
def gathered_warnings() -> Iterator[list[str]]:
    """Collect Steadfit's warnings as sentences. Those of other libraries show as usual."""
    messages: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def gather(message: Warning | str, category: type[Warning], *where: Any) -> None:
            if issubclass(category, SteadfitWarning):
                messages.append(str(message))
            else:
                show(message, category, *where)

        warnings.simplefilter("always", SteadfitWarning)
        warnings.showwarning = gather  # type: ignore[assignment]
        yield messages


def deliver(
    summary: Summary,
    flags: OutputFlags,
    files: Mapping[Path, str | bytes] | None = None,
    model: tuple[Any, Path | None] = (None, None),
) -> None:
    """Write the report, other `files` and the `model` (if it has a path), then print."""
    contents = dict(files or {})
    if flags.report is not None:
        from steadfit.report._html import render_page

        contents[flags.report] = render_page(summary)
    for path, content in contents.items():
        write_atomically(path, content)
    written = list(contents)
    if model[1] is not None:
        from steadfit.storage import save

        save(model[0], model[1])
        written.append(model[1])

    if flags.json:
        from steadfit.report._json import render_json

        print(render_json(summary), flush=True)
        for warning in summary.warnings:
            print(f"Warning: {printable(warning)}", file=sys.stderr)
    else:
        from steadfit.report._terminal import print_summary

        print_summary(summary)
    for path in written:
        print(f"Wrote {printable(path)}", file=sys.stderr)
