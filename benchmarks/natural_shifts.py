"""Shifts that the public tables hold as they are: each is split by a column, and not resampled."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.tables import load_table


@dataclass(frozen=True)
class Natural:
    X: pd.DataFrame
    y: pd.Series
    X_new: pd.DataFrame
    y_new: pd.Series
    outcome: str


def _split(X, y, is_old, is_new=None, drop=(), outcome="continuous") -> Natural:
    """The columns that make the split are dropped, since they would only give it away."""
    X, is_new = X.drop(columns=list(drop)), ~is_old if is_new is None else is_new
    y = y.astype(float) if outcome == "continuous" else y
    return Natural(X[is_old], y[is_old], X[is_new], y[is_new], outcome)


def natural_shifts() -> dict[str, Natural]:
    folder = Path(os.environ["STEADFIT_DATA"], "tables")
    hours, rentals = load_table("Bike")
    days = pd.read_csv(folder / "bike_hour.csv.gz").groupby(["yr", "dteday"], as_index=False)
    days = days.agg({"temp": "mean", "workingday": "max", "cnt": "sum"})
    homes = pd.read_csv(folder / "california_housing_geron.csv.gz")
    value, coast = homes.pop("median_house_value"), homes.pop("ocean_proximity")
    wines, quality = load_table("Wine")
    is_red = wines.index < len(pd.read_csv(folder / "winequality-red.csv", sep=";"))
    gems, price = load_table("Diamonds")
    season, place = ["season", "mnth"], ["latitude", "longitude"]
    colour = pd.Series(is_red, name="is_red").map({True: "red", False: "white"})
    others = wines.drop(columns="alcohol")
    return {
        "Bike hours, 2011 to 2012": _split(hours, rentals, hours.yr == 0, drop=["yr"]),
        "Bike days, 2011 to 2012": _split(days[["temp", "workingday"]], days.cnt, days.yr == 0),
        "Bike, summer to winter": _split(
            hours, rentals, hours.season == 3, hours.season == 1, season
        ),
        "Bike, spring to autumn": _split(
            hours, rentals, hours.season == 2, hours.season == 4, season
        ),
        "Bike, dry to wet": _split(hours, rentals, hours.weathersit < 3, drop=["weathersit"]),
        "Housing, south to north": _split(homes, value, homes.latitude < 36, drop=place),
        "Housing, coast to inland": _split(homes, value, coast != "INLAND", drop=place),
        "Housing, inland to the bay": _split(
            homes, value, coast == "INLAND", coast == "NEAR BAY", place
        ),
        "Wine, red to white": _split(wines, quality, is_red),
        "Wine, white to red": _split(wines, quality, ~is_red),
        "Wine, red to white, as classes": _split(wines, quality, is_red, outcome="classes"),
        "Wine's alcohol, plain to good": _split(others, wines.alcohol, quality < 7),
        "Wine's colour, plain to good": _split(wines, colour, quality < 7, outcome="classes"),
        "Diamonds, colour D-F to H-J": _split(
            gems, price, gems.color < "G", gems.color > "G", ["color"]
        ),
        "Diamonds, ideal to fair cut": _split(
            gems, price, gems.cut == "Ideal", gems.cut == "Fair", ["cut"]
        ),
        "Diamonds, premium to very good cut": _split(
            gems, price, gems.cut == "Premium", gems.cut == "Very Good", ["cut"]
        ),
    }
