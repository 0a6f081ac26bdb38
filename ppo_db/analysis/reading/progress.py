"""Reads progress.csv, which has a row for each update."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppo_db.analysis.reading.csv_files import CsvFormat, parse_csv, whole_lines
from ppo_db.analysis.text import counted, listed
from ppo_db.errors import UsageError
from ppo_db.storage.tables import TABLE_FIX, Names

Wanted = Collection[str] | None
"""The columns to read, or None for all. A name such as `info_*` stands for every column with that first word."""

_FORMAT = CsvFormat(("tcount",), float, TABLE_FIX)
_MAY_BE_BLANK = {"eprew_recent", "recent_best_ext_ret", "visited_rooms", "pos_count", "ev", "bonus_at_deaths"}
_MAY_BE_BLANK |= {"best_score", "best_route_steps"}


class Progress(NamedTuple):
    table: pd.DataFrame
    columns: list[str]  # Every column of the file, including those that were not read.
    notes: list[str]


def no_progress() -> Progress:
    return Progress(pd.DataFrame({"tcount": np.zeros(0)}), [], [])


def read_progress(path: Path, wanted: Wanted = None, rename: Names = list) -> Progress:
    """Reads the wanted columns as floats, with NaN for every cell that holds no finite number."""
    data, is_cut = whole_lines(path)
    notes = []
    if is_cut:
        notes.append(f"The last row of {path.name} has no line end, so it counts as half-written and is left out.")
    if not data or data.isspace():
        return no_progress()._replace(notes=notes)
    table, columns = parse_csv(path, data, _FORMAT, lambda name: is_wanted(name, wanted), rename)

    values = table.to_numpy()  # NumPy is several times faster than pandas at these steps.
    values = np.where(np.isfinite(values), values, np.nan)
    values = values[~np.isnan(values).all(axis=1)]
    lacks_steps = np.isnan(values[:, table.columns.get_loc("tcount")])
    if lacks_steps.any():
        notes.append(f"{path.name} has {counted(lacks_steps.sum(), 'row')} with no tcount, left out.")
    table = pd.DataFrame(values[~lacks_steps], columns=table.columns)
    steps = table["tcount"].to_numpy()
    falls = np.flatnonzero(np.diff(steps) < 0)
    if falls.size:
        raise UsageError(
            f"tcount in {path} falls from {steps[falls[0]]:g} to {steps[falls[0] + 1]:g}. "
            "Keep the rows of one run, in the order in which they were written."
        )
    if gaps := [name for name in table if name not in _MAY_BE_BLANK and _has_gaps(table[name].to_numpy())]:
        notes.append(f"Blank, NaN or infinite cells of {listed(gaps)} are left out.")
    return Progress(table, columns, notes)


def is_wanted(column: str, wanted: Wanted) -> bool:
    if wanted is None or column == "tcount":
        return True
    return column in wanted or ("_" in column and f"{column.partition('_')[0]}_*" in wanted)


def _has_gaps(values: np.ndarray) -> bool:
    """Whether a blank follows a number. Blanks before the first number only mean that no episode had ended."""
    blank = np.isnan(values)
    return bool((blank[1:] & ~blank[:-1]).any())
