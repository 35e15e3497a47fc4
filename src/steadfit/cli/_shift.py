"""`steadfit shift`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from steadfit._core.errors import InputError
from steadfit._core.outputs import check_outputs
from steadfit._core.progress import progress_bar
from steadfit.cli._options import DEFAULT_FIT, DETECT_FORMAT, OUTPUT, DataFile, FitFlags
from steadfit.cli._steps import codes_in, deliver, divided, fit_settings, gathered_warnings, read

LABELS = Group("A few labels", sort_key=8)
_FORMAT_FLAGS = ("separator", "decimal", "encoding", "sheet", "header_row")
_SCORES_CAVEAT = (
    "The scores stand in for the features, so changes that they do not reflect go unseen. The "
    "result holds only if one model gave the scores in both files, and never trained on either."
)


def shift(
    train: DataFile,
    new: Path,
    /,
    *,
    target: str,
    outcome: Literal["auto", "classes", "continuous"] = "auto",
    method: str = "auto",
    alpha: float = 0.05,
    by: str | None = None,
    scores: list[str] | None = None,
    weighting: Literal["target", "covariate"] = "target",
    to_label: Annotated[tuple[int, Path] | None, Parameter(group=LABELS)] = None,
    labels: Annotated[Path | None, Parameter(group=LABELS)] = None,
    flags: FitFlags = DEFAULT_FIT,
    weights_out: Annotated[Path | None, Parameter(group=OUTPUT)] = None,
) -> None:
    """Estimate the outcome mix of unlabelled new rows, and correct a model for it.

    Example: steadfit shift train.csv new.csv --target price --report shift.html

    Parameters
    ----------
    new
        The new rows. They need the features; an outcome column there is never read.
    target
        The outcome column of TRAIN.
    outcome
        What kind of outcome that is.
    method
        For classes: auto, bbse or em.
    alpha
        The level of the tests.
    by
        A column of NEW, such as the month: follow the mix over its values, from one fit.
    scores
        A deployed model's score columns, in both files, to use in place of the features.
    weighting
        The weights for --save and --weights-out: on the outcome, or on the features.
    to_label
        A number and a file, as in 100 todo.csv: write that many random new rows to label. With
        --by, as many from each batch.
    labels
        That file with its outcomes filled in. The estimate then holds under any shift.
    weights_out
        Write the training rows used, with a column `weight`, to this CSV or Parquet file.
    """
    n_to_label, to_label_path = to_label or (0, None)
    outputs = [flags.output.report, flags.save, weights_out, to_label_path]
    check_outputs(outputs, [train, new, labels])
    if to_label and n_to_label < 1:
        raise InputError("--to-label takes a number of rows and a file, as in 100 todo.csv.")
    if by and (flags.save or weights_out):
        raise InputError(
            "--save and --weights-out are for one new mix, and --by gives many. Run them on a "
            "file of the one batch that matters."
        )
    if scores and flags.columns.features:
        raise InputError("--scores stand in for the features. Leave out --features.")

    from steadfit.files._frames import columns_like
    from steadfit.files._write import with_columns, writer_for
    from steadfit.shift import monitor_target_shift
    from steadfit.shift._compare import compare
    from steadfit.shift._correction import fit_corrected, kernel_model, with_corrections
    from steadfit.shift._label_file import labels_for, rows_to_label
    from steadfit.shift._tables import Options, encode_tables

    writers = {path: writer_for(path) for path in (weights_out, to_label_path) if path}
    if to_label_path and to_label_path.is_file():
        _spare_labels(to_label_path, target)
    if scores:
        flags = replace(flags, columns=replace(flags.columns, features=scores))
    model: Any = None
    result: Any
    with gathered_warnings() as warnings, progress_bar() as progress:
        frame = read(train, flags.reading)
        table = divided(frame, target, flags, reserved=columns_like(frame, by) if by else ())
        X, y, codes = table.features, table.typed_target(), codes_in(table.features)
        X_new, y_new = read(new, flags.reading, codes), None
        if labels:
            # This file has been through other hands, so the others' format flags may not fit it.
            detect: dict[str, Any] = {} if labels == new else dict.fromkeys(_FORMAT_FLAGS)
            reading = replace(flags.reading, **detect)
            y_new = labels_for(X_new, read(labels, reading, codes), table.target_name)
        chosen: dict[str, Any] = {"outcome": outcome, "method": method, "alpha": alpha}
        chosen |= {"random_state": flags.seed, "progress": progress}
        if by:
            result = monitor_target_shift(X, y, X_new, by=by, y_new=y_new, **chosen)
        else:
            options = Options(**chosen)
            tables = encode_tables(X, y, X_new, y_new, options)
            model = kernel_model(tables, options).set_params(weighting=weighting)
            result = with_corrections(compare(tables, options), tables, model, table.is_test)
            if flags.save:
                fit_corrected(model, X, y, result, table.is_test)
            if flags.save or weights_out:
                warnings += filter(None, [result._caveat(weighting)])
    written = {}
    if weights_out:
        weights = {"weight": result._weights(weighting)}
        written[weights_out] = with_columns(frame.iloc[table.record.kept], weights)[0]
    if to_label_path:
        result = replace(result, label_plan=result.plan_labels(n_to_label, random_state=flags.seed))
        written[to_label_path] = rows_to_label(
            X_new, result.label_plan.rows, table.target_name, y_new
        )
    files = {path: writers[path](rows) for path, rows in written.items()}
    given = {"new": new.name, "labels": labels and labels.name, "weighting": weighting}
    settings = fit_settings(train, flags, **given, where=flags.where)
    summary = result.summary().with_input(settings, warnings + [_SCORES_CAVEAT] * bool(scores))
    deliver(summary, flags.output, files, (model, flags.save))


def _spare_labels(path: Path, target: str) -> None:
    """A command that is run again must not blank a file that someone has filled in."""
    from steadfit.shift._label_file import holds_labels

    is_filled = False
    with gathered_warnings(), suppress(InputError):
        is_filled = holds_labels(read(path, DETECT_FORMAT), target)
    if is_filled:
        raise InputError(
            f"{path} holds labels, which --to-label would erase. Give it as --labels, or name "
            "another file."
        )
