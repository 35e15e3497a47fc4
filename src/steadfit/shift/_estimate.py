"""Estimating the new outcome mix, and checking what that assumes."""

from typing import Any

from steadfit._core.errors import AssumptionWarning
from steadfit._core.messages import warn
from steadfit._core.threads import keeping_warning_filters
from steadfit._core.types import Progress
from steadfit.shift._compare import compare
from steadfit.shift._correction import kernel_model, with_corrections
from steadfit.shift._tables import Options, encode_tables
from steadfit.shift._view import ShiftResult

# The model on which labels judge the weights. The command judges the full one, which it can save.
_TRIAL_CENTRES = 200


@keeping_warning_filters
def estimate_target_shift(
    X: Any,
    y: Any,
    X_new: Any,
    outcome: str = "auto",
    *,
    y_new: Any = None,
    method: str = "auto",
    classifier: Any = None,
    alpha: float = 0.05,
    max_weight: float = 100.0,
    random_state: Any = 0,
    progress: bool | Progress = False,
) -> ShiftResult:
    """Estimate how the mix of outcomes differs in new rows that have few labels or none.

    Args:
        X, y: The labelled training rows. `X` may hold text and missing cells.
        X_new: The new rows. Columns are matched by name, and any others are never read.
        outcome: "classes", "continuous", or "auto": floats are continuous, text is classes, and
            whole numbers are classes if they take at most 30 values.
        y_new: A cell for each new row, missing except on at least 10 drawn at random. The mean and
            the shares then hold under any shift, and the assumptions are tested directly.
        method: For classes, "auto", or an established estimator: "bbse" or "em".
        classifier: For classes, a scikit-learn classifier to use in place of the default. It
            gets `X` as given or, if it cannot take that, as numbers. A frozen one is used as it is.
        alpha: The level of the tests; intervals cover 1 − alpha.
        max_weight: Larger weights are clipped to this, with a warning. All are then rescaled to
            average 1.
        random_state: The seed of everything random.
        progress: True for a bar on standard error, or a callback (stage, done, total).
    """
    options = Options(
        outcome=outcome,
        method=method,
        classifier=classifier,
        alpha=alpha,
        max_weight=max_weight,
        random_state=random_state,
        progress=progress,
    )
    tables = encode_tables(X, y, X_new, y_new, options)
    result = compare(tables, options)
    for message in result.warnings:
        warn(message, AssumptionWarning)
    if result.labels is None:
        return result
    trial = kernel_model(tables, options).set_params(solver="nystrom", n_centres=_TRIAL_CENTRES)
    return with_corrections(result, tables, trial)
