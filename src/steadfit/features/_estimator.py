"""What every predictor shares: the encoding of X, and checks of targets and weights."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steadfit._core.errors import AssumptionWarning, InputError
from steadfit._core.messages import warn
from steadfit._core.threads import keeping_warning_filters
from steadfit._core.types import Floats, Ints, Mask
from steadfit.features._encoding import Encoder, as_table
from steadfit.files._frames import as_frame, first_row, numeric_column
from steadfit.files._labels import warn_of_lookalikes


class TableEstimator(BaseEstimator):
    """Base of the estimators that take frames with text, dates and missing cells.

    Subclasses put scikit-learn's mixin first, and extend `_state` and `_restore` to be saved.
    """

    # Set in a subclass whose kernels work in single precision.
    _keep_float32 = False
    # A doubt about the fit, which is saved with the model and repeated whenever that is used.
    _caveat: str | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The `string` tag would promise to accept any object in a cell, and lists are refused.
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _learn_encoding(self, X: Any) -> np.ndarray:
        self.__dict__.pop("_caveat", None)
        table = as_table(X)
        self._adopt_encoder(Encoder.fit(table))
        return self._transform(table)

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._caveat:
            warn(self._caveat, AssumptionWarning)
        return self._transform(X)

    def _transform(self, X: Any) -> np.ndarray:
        with keeping_warning_filters:
            return self._encoder.transform(
                X, keep_float32=self._keep_float32, owner=type(self).__name__
            )

    def _state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {"encoder": self._encoder.state(), "caveat": self._caveat}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._adopt_encoder(Encoder.from_state(state["encoder"]))
        self._caveat = state.get("caveat")

    def _adopt_encoder(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.n_features_in_ = encoder.n_columns
        if encoder.columns is not None:
            self.feature_names_in_ = np.array(encoder.columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_


def numeric_target(y: Any, n_rows: int) -> Floats:
    """One finite number for each row."""
    frame = target_frame(y, n_rows)
    name = frame.columns[0]
    try:
        values = numeric_column(frame, name)
    except InputError as error:
        raise InputError(f"The target must hold numbers, not text. {error}") from error
    _refuse_target(frame, np.isnan(values), "missing (NaN)")
    _refuse_target(frame, np.isinf(values), "infinite")
    return values


def class_target(y: Any, n_rows: int) -> tuple[np.ndarray, Ints]:
    """The classes in sorted order, and each row's position among them."""
    frame = target_frame(y, n_rows)
    column = frame.iloc[:, 0]
    _refuse_target(frame, column.isna().to_numpy(), "missing (NaN)")
    values = np.asarray(column)
    if values.dtype.kind == "f":
        _refuse_target(frame, np.isinf(values), "infinite")
        is_declared = isinstance(column.dtype, pd.CategoricalDtype)
        if not is_declared and (fractions := values[values != np.trunc(values)]).size:
            raise InputError(
                f"The target `{column.name}` is continuous (it holds {fractions[0]:g}), not "
                "classes. Choose a column of labels, or bin this one."
            )
    try:
        codes, distinct = pd.factorize(values)
        classes, ranks = np.unique(distinct, return_inverse=True)
    except TypeError as error:
        raise InputError(
            f"Unknown label type: the target `{column.name}` mixes text with other values. "
            "Make every label text, or every label a number."
        ) from error
    warn_of_lookalikes(classes, str(column.name))
    return classes, ranks[codes]


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    """A new array of one weight for each row: all ones if `sample_weight` is None."""
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weights = np.asarray(sample_weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("sample_weight holds text or gaps. Give a number for each row.") from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows. "
            "Give one weight for each row."
        )
    for fault, marked in (
        ("missing or infinite", ~np.isfinite(weights)),
        ("negative", weights < 0),
    ):
        if marked.any():
            raise InputError(
                f"sample_weight is {fault} at position {np.argmax(marked)}. "
                "Give finite weights of at least 0."
            )
    if not weights.any():
        raise InputError("Every sample_weight is zero. Give some rows a positive weight.")
    return weights


def probability_columns(
    prediction: np.ndarray, classes: np.ndarray, chances: Floats
) -> dict[str, np.ndarray]:
    """What `steadfit predict` adds for a classifier."""
    named = {f"probability_{name}": column for name, column in zip(classes, chances.T, strict=True)}
    return {"prediction": prediction, **named}


def target_frame(y: Any, n_rows: int) -> pd.DataFrame:
    """The target as a frame of one column, under its own name and index if it has them."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    values = y if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(y)
    if isinstance(y, list | tuple) and values.dtype.kind == "U":
        # NumPy would turn a NaN among text into the label "nan".
        values = np.asarray(y, dtype=object)
    if values.ndim == 2 and values.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
            DataConversionWarning,
            stacklevel=5,
        )
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else values[:, 0]
    if values.shape != (n_rows,):
        raise InputError(
            f"y should be a 1d array with a value for each of the {n_rows:,} rows of X, but its "
            f"shape is {values.shape}."
        )
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported: the target must be real.")
    name = getattr(values, "name", None) or getattr(y, "name", None)
    return as_frame(pd.Series(values).to_frame(name if isinstance(name, str) and name else "y"))


def _refuse_target(frame: pd.DataFrame, marked: Mask, fault: str) -> None:
    if marked.any():
        raise InputError(
            f"The target `{frame.columns[0]}` is {fault} in {marked.sum():,} of {len(marked):,} "
            f"rows, first in {first_row(frame.index, marked)}. Drop those rows."
        )
