"""The options of every command that fits a predictor."""

from dataclasses import dataclass

from cyclopts import Group, Parameter

COLUMNS = Group("Features and test rows", sort_key=9)


@Parameter(name="*", group=COLUMNS)
@dataclass(frozen=True, kw_only=True)
class FeatureFlags:
    """Lists stay as typed: only the table can tell whether a comma is part of a name."""

    features: list[str] | None = None
    """Use only these columns. Repeat the flag, or put commas between names."""
    exclude: list[str] | None = None
    """Leave these columns out. Repeat the flag, or put commas between names."""
    categorical: list[str] | None = None
    """Treat the values of these columns as labels, even if they are numbers or dates."""
    split: str | None = None
    """A column that says train (or val) or test for each row."""


ALL_FEATURES = FeatureFlags()
