"""`steadfit predict`."""

import sys
from pathlib import Path

from steadfit._core.outputs import check_outputs, write_atomically
from steadfit.cli._options import DETECT_FORMAT, DataFile, ReadFlags
from steadfit.cli._steps import gathered_warnings, read_examples
from steadfit.report._wording import printable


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

    from steadfit.storage import load
    from steadfit.tables._write import with_columns, writer_for

    as_bytes = writer_for(out)
    with gathered_warnings() as warnings:
        predictor = load(model)
        frame, matrix = read_examples(data, reading, embeddings)
        added = predictor._prediction_columns(frame if matrix is None else matrix)
    table, names = with_columns(frame, added)
    write_atomically(out, as_bytes(table))

    warnings += [
        f"The data already have a column `{wanted}`, so the new one is `{name}`."
        for wanted, name in zip(added, names, strict=True)
        if name != wanted
    ]
    for warning in dict.fromkeys(warnings):
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    rows = "1 row" if len(table) == 1 else f"{len(table):,} rows"
    listed = ", ".join(f"`{name}`" for name in names)
    print(printable(f"Wrote {rows} to {out}, adding {listed}."), file=sys.stderr)
