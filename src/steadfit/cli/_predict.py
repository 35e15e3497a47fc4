"""`steadfit predict`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from steadfit._core.messages import AffectedRows, counted_rows
from steadfit._core.outputs import check_outputs
from steadfit.cli._options import DETECT_FORMAT, DataFile, ReadFlags
from steadfit.cli._steps import (
    codes_of,
    gathered_warnings,
    print_warnings,
    read_examples,
    read_options,
)
from steadfit.report._wording import printable

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model: Path,
    data: DataFile,
    /,
    *,
    out: Path,
    embeddings: Path | None = None,
    reading: ReadFlags = DETECT_FORMAT,
) -> None:
    """Apply a saved model to new rows.

    Example: steadfit predict plant.steadfit new.csv --out predictions.csv

    Parameters
    ----------
    model
        A model file, as written by --save.
    out
        The .csv, .csv.gz or .parquet file for the rows of DATA and their predictions.
    embeddings
        For a model of embeddings, an .npy or .npz file with one row for each row of DATA.
    """
    model, data, out = model.expanduser(), data.expanduser(), out.expanduser()
    check_outputs([out], [model, data, embeddings])

    from steadfit.files._batches import batches_of
    from steadfit.files._write import output_format, with_columns, write_batches
    from steadfit.storage import load

    output_format(out)
    new_names: dict[str, str] = {}
    with gathered_warnings() as warnings, ExitStack() as stack:
        predictor = load(model)
        options = read_options(reading, codes_of(predictor))
        batches = None if embeddings else stack.enter_context(batches_of(data, options))
        if batches is None:
            # The model matches other spellings of its levels, and the output keeps the user's.
            as_typed = replace(reading, exact_labels=True)
            frame, matrix = read_examples(data, as_typed, embeddings, options.codes)
            n_rows = len(frame)
        else:
            matrix, n_rows = None, batches.n_rows
        source = batches or [frame]

        def predicted() -> Iterator["pd.DataFrame"]:
            for batch in source:
                added = predictor._prediction_columns(batch if matrix is None else matrix)
                table, names = with_columns(batch, added)
                new_names.update(zip(added, names, strict=True))
                yield table

        write_batches(out, predicted(), source)

    if batches is not None:
        warnings = _added_up(warnings, n_rows)
    warnings += [
        f"The data already have a column `{wanted}`, so the new one is `{name}`."
        for wanted, name in new_names.items()
        if name != wanted
    ]
    print_warnings(warnings)
    listed = ", ".join(f"`{name}`" for name in new_names.values())
    print(printable(f"Wrote {counted_rows(n_rows)} to {out}, adding {listed}."), file=sys.stderr)
    for note in getattr(predictor, "_column_notes", list)():
        print(printable(note.format_map(new_names)), file=sys.stderr)


def _added_up(warnings: list[object], n_rows: int) -> list[object]:
    """Each warning that counts the rows of a batch, once, with the count for the whole file."""
    merged = []
    alike: dict[tuple[str, str], list[AffectedRows]] = {}
    for warning in warnings:
        if isinstance(warning, AffectedRows):
            alike.setdefault((warning.before, warning.after), []).append(warning)
        else:
            merged.append(warning)
    for batches in alike.values():
        first, count = batches[0], sum(batch.count for batch in batches)
        merged.append(replace(first, count=count, out_of=None if first.out_of is None else n_rows))
    return merged
