"""The user's two tables as arrays, and the one fit that scores both."""

from collections.abc import Sized
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from steadfit._core.errors import InputError
from steadfit._core.learners import as_fitted_on, frozen_parts
from steadfit._core.messages import warn
from steadfit._core.options import require_choice, require_fraction
from steadfit._core.progress import reporting
from steadfit._core.types import Floats, Progress
from steadfit.features._column_encoders import CategoryEncoder
from steadfit.features._encoding import Encoder, as_table
from steadfit.features._estimator import class_target, numeric_target, target_frame
from steadfit.files._frames import distinct_cells, first_row, numeric_column
from steadfit.files._numbers import is_missing
from steadfit.shift._classes._estimate import METHODS, score_classes
from steadfit.shift._continuous._estimate import score_continuous
from steadfit.shift._mix import Scores

_SURELY_CLASSES = 10
_POSSIBLY_CLASSES = 30
_MAX_CLASSES = 1_000
FEWEST_LABELS = 10
UNSEEN_CLASS = -1


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `estimate_target_shift`."""

    outcome: str = "auto"
    method: str = "auto"
    classifier: Any = None
    alpha: float = 0.05
    max_weight: float = 100.0
    random_state: Any = 0
    progress: bool | Progress = False

    def __post_init__(self) -> None:
        require_choice("outcome", self.outcome, ("auto", "classes", "continuous"))
        require_choice("method", self.method, METHODS)
        require_fraction("alpha", self.alpha)
        if not (isinstance(self.max_weight, Real) and self.max_weight > 1):
            raise InputError(f"`max_weight` must be a number above 1; got {self.max_weight!r}.")

    def settings(self, kind: str) -> dict[str, Any]:
        classifier = None if self.classifier is None else str(self.classifier)
        kept = {name: value for name, value in vars(self).items() if name != "progress"}
        return kept | {"outcome": kind, "classifier": classifier}


@dataclass(frozen=True, eq=False, kw_only=True)
class Tables:
    target: str
    encoder: Encoder
    features: Floats
    new_features: Floats
    classes: np.ndarray | None
    outcomes: Floats
    """Numbers, or positions in `classes`."""
    new_outcomes: Floats
    """The same for the new rows: NaN without a label, and perhaps UNSEEN_CLASS."""
    given: tuple[Any, Any]
    """Both tables of features as the user passed them."""

    @property
    def kind(self) -> Literal["classes", "continuous"]:
        return "continuous" if self.classes is None else "classes"

    def column_names(self, places: list[int]) -> list[str]:
        return [self.encoder.by_column[place].name for place in places]


def encode_tables(X: Any, y: Any, X_new: Any, y_new: Any, options: Options) -> Tables:
    _require_same_order(X_new, y_new)
    encoder = Encoder.fit(X)
    features, new_features = encoder.transform(X), encoder.transform(new_table(X_new))
    target, classes = str(getattr(y, "name", None) or "y"), None
    if _holds_classes(y, options.outcome):
        classes, codes = class_target(y, len(features))
        outcomes = codes.astype(float)
        if len(classes) > _MAX_CLASSES:
            raise InputError(
                f"`{target}` has {len(classes):,} classes; the limit is {_MAX_CLASSES:,}. "
                "If it is a quantity, treat it as continuous."
            )
    elif options.method != "auto" or options.classifier is not None:
        raise InputError("`method` and `classifier` apply to classes, not to a continuous outcome.")
    else:
        outcomes = numeric_target(y, len(features))
    if np.ptp(outcomes) == 0:
        raise InputError(f"`{target}` has one value in all training rows, so it has no mix.")
    return Tables(
        target=target,
        encoder=encoder,
        features=features,
        new_features=new_features,
        classes=classes,
        outcomes=outcomes,
        new_outcomes=_new_outcomes(y_new, len(new_features), classes),
        given=(X, X_new),
    )


def new_table(X_new: Any) -> pd.DataFrame | np.ndarray:
    is_empty = X_new is None or (isinstance(X_new, Sized) and len(X_new) == 0)
    if is_empty or not len(table := as_table(X_new)):
        raise InputError("The new table has no rows. Give the rows whose outcome mix you want.")
    return table


def score_tables(
    tables: Tables, options: Options, rng: np.random.Generator
) -> tuple[Scores, list[str]]:
    """The scores, and any doubt about the user's classifier."""
    features, new_features, classifier = tables.features, tables.new_features, options.classifier
    with reporting(options.progress) as report:
        if tables.classes is None:
            return score_continuous(features, tables.outcomes, new_features, rng, report), []
        codes, names = tables.outcomes.astype(np.intp), [str(name) for name in tables.classes]

        def scored(old: Any, new: Any, rng: np.random.Generator, labels: Any = None) -> Scores:
            return score_classes(
                old, codes, names, new, options.method, classifier, rng, report, labels
            )

        if classifier is None:
            return scored(features, new_features, rng), []
        # The classifier gets the user's own table and labels, and numbers if it cannot take those.
        old, new = (as_fitted_on(classifier, t) for t in tables.encoder.own_tables(*tables.given))
        frozen, second_rng = frozen_parts(classifier), deepcopy(rng)
        try:
            scores = scored(old, new, rng, tables.classes)
        except Exception as error:  # A step that expects numbers can raise anything.
            if frozen:  # It would read other columns, or other classes, than those it learnt.
                raise
            try:
                return scored(features, new_features, second_rng), []
            except Exception:
                raise error from None
    doubt = (
        "A frozen classifier is not cross-fitted. The shares hold only if it was fitted on other "
        "rows than these training rows."
    )
    return scores, [doubt] if any(map(is_classifier, frozen)) else []


def _holds_classes(y: Any, outcome: str) -> bool:
    if outcome != "auto":
        return outcome == "classes"
    values = (y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))).infer_objects()
    if values.dtype.kind not in "iu":
        return bool(values.dtype.kind != "f")
    count = values.nunique()
    if count <= _SURELY_CLASSES:
        return True
    is_classes = count <= _POSSIBLY_CLASSES and len(values) >= 10 * count
    warn(
        f"The outcome is whole numbers with {count:,} values, and is treated as "
        f"{'classes' if is_classes else 'continuous'}. Set `outcome` to say which it is."
    )
    return bool(is_classes)


def _require_same_order(X_new: Any, y_new: Any) -> None:
    if not (isinstance(X_new, pd.DataFrame) and isinstance(y_new, pd.Series)):
        return
    rows, labels = X_new.index, y_new.index
    if len(rows) == len(labels) and not rows.equals(labels) and set(rows) == set(labels):
        raise InputError(
            "`y_new` has the index of `X_new` in another order. Give `y_new.reindex(X_new.index)` "
            "to match by index, or `y_new.to_numpy()` to match by position."
        )


def _new_outcomes(y_new: Any, n_new: int, classes: np.ndarray | None) -> Floats:
    if y_new is None:
        return np.full(n_new, np.nan)
    if np.shape(y_new)[:1] != (n_new,):
        raise InputError(
            f"`y_new` has the shape {np.shape(y_new)}, but there are {n_new:,} new rows. Give a "
            "cell for each, missing where it has no label, as `labels.reindex(X_new.index)` does."
        )
    if isinstance(y_new, np.ma.MaskedArray):
        y_new = y_new.tolist()  # With None where it is masked.
    frame = target_frame(y_new, n_new)
    name = frame.columns[0]
    outcomes = numeric_column(frame, name) if classes is None else _codes(frame[name], classes)
    if (infinite := np.isinf(outcomes)).any():
        where = first_row(frame.index, infinite)
        raise InputError(f"The label is infinite in {where}. Fix or empty that cell.")
    if (count := np.count_nonzero(~np.isnan(outcomes))) < min(FEWEST_LABELS, n_new):
        raise InputError(
            f"Only {count} of the new rows have a label, and an interval takes at least "
            f"{FEWEST_LABELS}. Label more of them, or leave the labels out."
        )
    return outcomes


def _codes(labels: pd.Series, classes: np.ndarray) -> Floats:
    """Labels match classes as a feature's values match its levels: 1.0 is 1, and YES is yes."""
    known = distinct_cells(pd.Series(classes), "classes")[1]
    codes, cells = distinct_cells(labels, str(labels.name))
    slots = CategoryEncoder("classes", known, [], False, []).slots(cells)
    found = [
        slot if slot >= 0 else np.nan if is_missing(cell) else UNSEEN_CLASS
        for cell, slot in zip(cells, slots, strict=True)
    ]
    return np.array([*found, np.nan])[codes]
