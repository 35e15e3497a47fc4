"""Options that every estimator takes."""

from collections.abc import Collection
from numbers import Integral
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


def settings_of(estimator: Any) -> dict[str, Any]:
    """The class and parameters that reproduce a fit, as JSON values."""
    parameters = estimator.get_params(deep=False)
    parameters.pop("progress", None)
    return {"model": type(estimator).__name__} | {
        name: value if isinstance(value, str | int | float | None) else str(value)
        for name, value in parameters.items()
    }
