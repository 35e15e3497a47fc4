"""An audit's model as arrays, arranged so that the audited quantity is the coefficient of `x`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit._core.types import Floats, Ints, Mask


@dataclass(frozen=True, kw_only=True)
class Instruments:
    """Two-stage least squares. `x` is instrumented too; if exogenous, it ends `columns`."""

    columns: Floats
    other_endogenous: Floats
    x_is_exogenous: bool = False


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Matrices hold one variable per row. Groupings are codes from 0 with no gaps."""

    y: Floats
    x: Floats
    controls: Floats
    weights: Floats
    has_intercept: bool = False
    effects: tuple[Ints, ...] = ()
    instruments: Instruments | None = None
    offset: Floats | None = None
    vcov: str = "HC1"
    clusters: tuple[Ints, ...] = ()
    units: Ints | None = None
    """What is removed together. Without it, each row is its own unit."""
    has_extra_factor: bool = False
    """Scale HC2 and HC3 by n/(n − k), and a GLM's iid by (n − 1)/(n − k), as pyfixest does."""
    normal_reference: bool = False
    """Whether tests use the normal distribution and not Student's t."""

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @cached_property
    def n_units(self) -> int:
        return self.n_rows if self.units is None else int(self.units.max()) + 1

    @cached_property
    def absorbed(self) -> tuple[Ints, ...]:
        """The effects, or the intercept as an effect with one level."""
        if self.has_intercept and not self.effects:
            return (np.zeros(self.n_rows, dtype=np.intp),)
        return self.effects

    @cached_property
    def cluster_terms(self) -> tuple[tuple[int, Ints], ...]:
        """Signed groupings whose variances add up: two-way clustering subtracts the overlap."""
        terms = [(1, codes) for codes in self.clusters]
        if len(self.clusters) == 2:
            terms.append((-1, cross(*self.clusters)))
        return tuple(terms)

    @cached_property
    def nested_effects(self) -> tuple[bool, ...]:
        """Whether each effect's levels lie wholly within clusters."""
        return tuple(
            any(lies_within(effect, cluster) for cluster in self.clusters)
            for effect in self.effects
        )

    def rows_of(self, units: Mask) -> Mask:
        return units if self.units is None else units[self.units]

    def sum_by_unit(self, values: Floats) -> Floats:
        return values if self.units is None else np.bincount(self.units, values).astype(float)


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Whether each group of `inner` is inside one group of `outer`."""
    home = np.zeros(inner.max() + 1, dtype=outer.dtype)
    home[inner] = outer
    return bool((home[inner] == outer).all())


def cross(first: Ints, second: Ints) -> Ints:
    """Codes for the cells of two groupings."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
