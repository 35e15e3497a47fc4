"""Pieces of the sentences that errors and warnings about tables share."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from steadfit._core.errors import DataWarning, SteadfitWarning


def shortened(text: str, length: int = 60) -> str:
    """User text cut to fit in a message."""
    return text if len(text) <= length else text[: length - 1] + "…"


def first_few(items: Sequence[str], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def counted_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def warn(message: str, category: type[SteadfitWarning] = DataWarning) -> None:
    """Point at the user's own line, however deep in the package this is called."""
    frame, level = sys._getframe(), 1
    # contextlib stands between a decorated function and its caller.
    ours = ("steadfit.", "contextlib")
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@dataclass(frozen=True, kw_only=True)
class AffectedRows:
    """A warning that counts rows, in parts, so that those of several batches can be added up."""

    before: str = ""
    count: int
    out_of: int | None = None
    examples: str = ""
    after: str

    def __str__(self) -> str:
        rows = counted_rows(self.count)
        if self.out_of is not None:
            rows = f"{self.count:,} of {self.out_of:,} rows"
        examples = f" ({self.examples})" if self.examples else ""
        return f"{self.before}{rows}{examples}{self.after}"

    def warn(self, category: type[SteadfitWarning] = DataWarning, stacklevel: int = 2) -> None:
        """`stacklevel` counts from the caller, as if that had called `warnings.warn`."""
        warning = category(str(self))
        warning._affected = self
        warnings.warn(warning, stacklevel=stacklevel + 1)
