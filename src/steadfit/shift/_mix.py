"""What an estimator of the new outcome mix returns, for classes and for continuous outcomes."""

from dataclasses import dataclass

from steadfit._core.types import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Mix:
    """The weight of an outcome y is `numpy.interp(y, grid, curve)`, before any clipping."""

    grid: Floats
    """Ascending outcomes, or the class codes 0, 1, ..."""
    curve: Floats
    """The ratio of the new density to the old on `grid`; it averages 1 over the training rows."""
    curve_draws: Floats
    """About 200 plausible curves, one a row, which carry the estimate's uncertainty."""
    estimate: Floats
    """The class shares in the new rows at hand, or their mean outcome as an array of one."""
    intervals: Floats
    """A lower and an upper end for each entry of `estimate`, for the rows at hand."""
    p_change: float
    """The p-value of "the outcome mix has not changed"."""
    strength: float
    """The out-of-fold R², or the balanced accuracy's gain over chance as a share of 1."""
    is_identified: bool
    doubts: tuple[str, ...] = ()
    """Sentences: weak identification, outcomes beyond the training range, non-convergence."""
