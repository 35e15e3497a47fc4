"""`steadfit rules`."""

from typing import Literal

from steadfit._core.errors import InputError
from steadfit._core.outputs import check_outputs
from steadfit._core.progress import progress_bar
from steadfit.cli._export import NO_EXPORT, ExportFlags
from steadfit.cli._options import DEFAULT_FIT, DataFile, FitFlags, Shift
from steadfit.cli._steps import deliver, divided, fit_settings, gathered_warnings, read


def rules(
    data: DataFile,
    /,
    *,
    target: str,
    rules: str = "auto",
    router: Literal["regions", "proxy"] = "regions",
    borders: Literal["auto", "conditions", "oblique"] = "auto",
    shift: Shift = None,
    exports: ExportFlags = NO_EXPORT,
    flags: FitFlags = DEFAULT_FIT,
) -> None:
    """Learn a few linear equations, and where each of them applies.

    Example: steadfit rules plant.csv --target power --report rules.html --save plant.steadfit

    Parameters
    ----------
    target
        The numeric column to predict.
    rules
        How many: a number, auto to choose by cross-fitting, or coverage for as many as the rows
        support.
    router
        regions gives each rule explicit borders. proxy routes by a neural network, which predicts
        better and explains less.
    borders
        conditions such as bmi >= 30, oblique inequalities over several columns, or auto for
        conditions unless oblique borders predict clearly better.
    """
    check_outputs([flags.output.report, flags.save, exports.sql, exports.python], [data, shift])
    if router == "proxy" and exports != NO_EXPORT:
        raise InputError("--router proxy is a neural network, which cannot be exported. Drop it.")
    if not rules.isdecimal() and rules not in ("auto", "coverage"):
        raise InputError(f"--rules takes a number, auto or coverage; got {rules!r}.")
    if router == "proxy" and borders != "auto":
        raise InputError("--router proxy draws no borders. Leave out --borders or --router.")

    from steadfit.rules import ClusterwiseRegressor, RegionRegressor

    with gathered_warnings() as warnings, progress_bar() as progress:
        table = divided(read(data, flags.reading), target, flags)
        kind = RegionRegressor if router == "regions" else ClusterwiseRegressor
        count = int(rules) if rules.isdecimal() else rules
        model = kind(count, random_state=flags.seed, progress=progress)
        if isinstance(model, RegionRegressor):
            model.set_params(borders=borders)
        train = slice(None) if table.is_test is None else ~table.is_test
        training = table.features[train], table.target[train]
        if shift is None:
            model.fit(*training)
        else:
            from steadfit.shift._compare import shift_for

            mix = shift_for(model, *training, read(shift, flags.reading), "continuous")
            model.fit(*training, sample_weight=mix.weights)
            model._caveat = mix._caveat()
            warnings.append(
                f"{mix.summary().answer} The rules, their shares and their held-out errors are "
                "weighted to the estimated mix."
            )
        if table.is_test is not None:
            model._record_test_error(table.features[table.is_test], table.target[table.is_test])
    settings = fit_settings(data, flags, where=flags.where, shift=shift and shift.name)
    summary = model.summary().with_input(settings, warnings)
    deliver(summary, flags.output, exports.files(model), model=(model, flags.save))
