"""The outputs that every result offers, all drawn from its one summary."""

from __future__ import annotations

from abc import ABC, abstractmethod
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadfit.report._summary import Summary


class Displayable(ABC):
    @abstractmethod
    def summary(self) -> Summary:
        """The answer, the evidence and the guarantees, to print or to show in a notebook."""

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON values. A number that is not finite becomes None."""
        return self.summary().to_dict()

    def to_json(self) -> str:
        """`to_dict()` as strict JSON."""
        return self.summary().to_json()

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one self-contained page, which is also written to `path` if given."""
        return self.summary().to_html(path)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
