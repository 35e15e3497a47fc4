"""The public regression and classification tables, as features and a target."""

import os
from pathlib import Path

import pandas as pd

# File, target, and the columns that give the target away or only number the rows.
TABLES = {
    "Housing": ("california_housing.csv.gz", "MedHouseVal", []),
    "Bike": ("bike_hour.csv.gz", "cnt", ["casual", "registered", "instant", "dteday"]),
    "Electrical": ("electrical_grid.csv.gz", "stab", ["stabf"]),
    "Wine": ("winequality-*.csv", "quality", []),
    "Power plant": ("power_plant.csv", "PE", []),
    "Kin8nm": ("kin8nm.csv", "y", []),
    "Diamonds": ("diamonds.csv.gz", "price", []),
    "Letter": ("letter.csv", "letter", []),
    "Dry bean": ("dry_bean.csv.gz", "Class", []),
}
PAPER_TABLES = ["Housing", "Bike", "Electrical", "Wine", "Power plant"]


def load_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    pattern, target, leave_out = TABLES[name]
    paths = sorted(Path(os.environ["STEADFIT_DATA"], "tables").glob(pattern))
    parts = [pd.read_csv(path, sep=";" if name == "Wine" else ",") for path in paths]
    frame = pd.concat(parts, ignore_index=True)
    return frame.drop(columns=[target, *leave_out]), frame[target]
