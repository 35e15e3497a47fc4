"""The optional dependencies."""

from collections.abc import Sequence
from importlib.util import find_spec

from steadfit._core.errors import InputError


def require_extra(extra: str, purpose: str, modules: Sequence[str]) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"{purpose} needs the extra `{extra}` ({' and '.join(missing)} not found). "
            f'Run: pip install "steadfit[{extra}]"'
        )
