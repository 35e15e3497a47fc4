"""Options that every estimator takes."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from steadfit._core.errors import InputError


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    is_seed = isinstance(random_state, Integral) and int(random_state) >= 0
    if not (is_seed or random_state is None or isinstance(random_state, np.random.Generator)):
        raise InputError(f"The seed must be a whole number of at least 0; got {random_state!r}.")
    return np.random.default_rng(random_state)


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}; got {value!r}.")


def require_count(name: str, value: Any) -> None:
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise InputError(f"`{name}` must be a whole number of at least 1; got {value!r}.")


def require_fraction(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"`{name}` must lie between 0 and 1; got {value!r}.")


def require_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"`{name}` must be True or False; got {value!r}.")


def settings_of(estimator: Any) -> dict[str, Any]:
    """The class and parameters that reproduce a fit, as JSON values."""
    parameters = estimator.get_params(deep=False)
    parameters.pop("progress", None)
    return {"model": type(estimator).__name__} | {
        name: _as_setting(value) for name, value in parameters.items()
    }


def _as_setting(value: Any) -> str | int | float | None:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else str(value)
