"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(*, reorder_sums: bool = False) -> Callable[[_Function], _Function]:
    # Reordering lets sums use vector registers. Scores are computed in functions without it,
    # so that they match NumPy's bit for bit and identical rows always tie.
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc"} if reorder_sums else False}

    def decorate(function: _Function) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the package folder nor the user's cache is writable.
            return numba.njit(**options)(function)

    return decorate
