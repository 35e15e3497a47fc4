"""A column's values as batches of rows, in the order of time."""

import re
from typing import Any

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit._core.messages import AffectedRows
from steadfit._core.types import Ints
from steadfit.files._dates import looks_like_date, parse_dates
from steadfit.files._frames import distinct_cells
from steadfit.files._numbers import is_missing

MOST_BATCHES = 1_000
_MONTHS = ("%Y-%m", "%m/%Y", "%m.%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y", "%Y %b", "%Y-%b")
_MONTH_NAMES = ("%b", "%B")


def batches_by(column: pd.Series, name: str) -> list[tuple[Any, Ints]]:
    """Each value with the positions of its rows."""
    codes, cells = distinct_cells(column, name)
    if len(cells) > MOST_BATCHES:
        raise InputError(
            f"`{name}` has {len(cells):,} values, and the limit is {MOST_BATCHES:,} batches. "
            "Give a coarser column, such as the month."
        )
    rows = pd.Series(codes).groupby(codes).indices
    values: list[Any] = cells
    if column.dtype.kind == "M":
        values = [cell.removesuffix(" 00:00:00") for cell in cells]
    elif column.dtype.kind in "iuf":
        values = [int(cell) if cell.lstrip("-").isdecimal() else float(cell) for cell in cells]
    kept = [code for code, cell in enumerate(cells) if not is_missing(cell)]
    if not kept:
        raise InputError(f"`{name}` is empty in every new row. Name a column such as the month.")
    if lost := len(codes) - sum(len(rows[code]) for code in kept):
        AffectedRows(before=f"`{name}` is missing in ", count=lost, after=", left out.").warn()
    is_in_runs = all(np.ptp(rows[code]) < len(rows[code]) + lost for code in kept)
    firsts = column.iloc[[rows[code][0] for code in kept]]
    times = _times(firsts, [cells[code] for code in kept], is_in_runs, name)
    order = sorted(range(len(kept)), key=times.__getitem__)
    return [(values[kept[place]], rows[kept[place]]) for place in order]


def _times(values: pd.Series, cells: list[str], is_in_runs: bool, name: str) -> list[Any]:
    """Something to sort by. Labels that name no year keep the file's order, if it has one."""
    if values.dtype.kind in "biufmM":
        return list(values)
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return list(values.cat.codes)
    if all(map(looks_like_date, cells)):
        return list(parse_dates(cells, name))
    for layout in _MONTHS + _MONTH_NAMES * (not is_in_runs):
        if (months := pd.to_datetime(cells, format=layout, errors="coerce")).notna().all():
            return list(months)
    if all(cell.isdecimal() for cell in cells):
        return list(map(int, cells))
    are_alike = len({re.sub(r"\d+", "", cell) for cell in cells}) == 1
    if is_in_runs and not (are_alike and re.search(r"\d{4}", cells[0])):
        return list(range(len(cells)))
    # Week 9 comes before week 10, and Q4 2023 before Q1 2024.
    return [
        (re.findall(r"\d{4}", cell), re.sub(r"\d+", lambda digits: digits[0].zfill(20), cell))
        for cell in cells
    ]
