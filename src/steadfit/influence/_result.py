"""What an audit returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from os import PathLike

    import pandas as pd

    from steadfit._core.types import Floats, Ints
    from steadfit.report._summary import Summary

Status = Literal["found", "impossible", "not_found"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Removal:
    """A set of rows, and a real refit of the model without them."""

    size: int | None
    """Rows removed, or units when whole units are removed. None unless a set was found."""
    rows: Ints
    """0-based positions in the data as given, ascending. Empty unless a set was found."""
    labels: list[Any]
    """The data's index at those positions."""
    units: list[Any] | None = None
    """The units removed, when whole units are removed."""
    estimate: float | None = None
    std_error: float | None = None
    p_value: float | None = None
    conf_int: tuple[float, float] | None = None
    n_obs: int | None = None
    """Rows in the refit."""
    notes: tuple[str, ...] = ()
    """Whole sentences that qualify this result."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding(Removal):
    """The smallest set found whose removal overturns a conclusion."""

    status: Status
    """`impossible` is proven. `not_found` means that the search gave up, not that none exists."""
    lower_bound: int
    """Proven: no smaller set does it."""
    proof: str | None = None
    """How the lower bound was proven, as a phrase. None where there is no certificate."""

    @property
    def is_minimal(self) -> bool:
        """Whether it is proven that no smaller set does it."""
        return self.size == self.lower_bound


@dataclass(frozen=True, eq=False, kw_only=True)
class Move(Removal):
    """The largest change found in one direction for a given number of rows."""

    direction: Literal["decrease", "increase"]
    change: float
    """The refitted estimate less the original one."""
    is_optimal: bool
    """Whether it is proven that no set of this size moves the estimate further."""


@dataclass(frozen=True, eq=False)
class _Curve:
    """Real refits as more and more rows leave, from none, in the direction of the findings."""

    sizes: Ints
    estimates: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class _Scatter:
    """The regressor and outcome with the controls partialled out, for each row in the fit."""

    rows: Ints
    x: Floats
    y: Floats


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AuditResult:
    """An estimate, and the fewest rows found that overturn it."""

    formula: str
    outcome: str
    term: str
    estimator: str
    """The kind of model in words, such as "weighted least squares"."""
    estimate: float
    std_error: float
    p_value: float
    conf_int: tuple[float, float]
    alpha: float
    vcov: str
    n_obs: int
    n_clusters: int | None
    unit: str | None
    """The column whose values are removed whole, or None when single rows are removed."""
    n_units: int
    """What sizes are out of: units under `unit`, and otherwise `n_obs`."""
    sign_flip: Finding | None
    significance_change: Finding | None
    significant_reversal: Finding | None
    largest_decrease: Move | None
    largest_increase: Move | None
    dropped_rows: Mapping[str, Ints]
    """For each reason, the positions of the rows that it kept out of the fit."""
    dropped_columns: tuple[str, ...]
    """Redundant columns, which were left out."""
    warnings: tuple[str, ...]
    settings: Mapping[str, Any]
    """The options that reproduce this result, as JSON values."""
    _data: pd.DataFrame = field(repr=False)
    _curve: _Curve = field(repr=False)
    _scatter: _Scatter = field(repr=False)

    @property
    def is_significant(self) -> bool:
        """Whether the estimate on all rows is significant at `alpha`."""
        return self.p_value < self.alpha

    def summary(self) -> Summary:
        """The answer, the evidence and the guarantees, to print or to show in a notebook."""
        from steadfit.report._influence import summarize

        return summarize(self)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON values. A number that is not finite becomes None."""
        from steadfit.report._json import render_dict

        return render_dict(self.summary())

    def to_json(self) -> str:
        """`to_dict()` as strict JSON."""
        from steadfit.report._json import render_json

        return render_json(self.summary())

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one self-contained page, which is also written to `path` if given."""
        from steadfit.report._html import render_page

        return render_page(self.summary(), path)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
