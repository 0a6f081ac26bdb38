"""Reads progress.csv, which a live job may be writing."""

import csv
import io
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppo_db.analysis.text import counted, listed
from ppo_db.errors import UsageError
from ppo_db.storage.tables import TABLE_FIX, Names

EVERY_INFO_COLUMN = "info_*"
"""Among the wanted columns, it stands for those of all info keys."""

_BLANK_AT_TIMES = {"eprew_recent", "recent_best_ext_ret", "visited_rooms", "pos_count", "ev"}


class Progress(NamedTuple):
    table: pd.DataFrame
    columns: list[str]  # All that the file has, whether read or not.
    notes: list[str]


def no_progress() -> Progress:
    return Progress(pd.DataFrame({"tcount": np.zeros(0)}), [], [])


def read_progress(path: Path, wanted: Collection[str] | None = None, rename: Names = list) -> Progress:
    """The `wanted` columns as floats, with NaN for every cell that holds no finite number."""
    data, rest = whole_lines(path)
    notes = [f"The last row of {path.name} has no line end, so it counts as half-written and is left out."]
    notes = notes if rest.strip() else []
    if not data or data.isspace():
        return no_progress()._replace(notes=notes)
    try:
        columns = rename(_header(path, data))
        kept = [name for name in columns if name and (wanted is None or is_wanted(name, wanted))]
        names = [name or f"unnamed {index}" for index, name in enumerate(columns)]
        values = pd.read_csv(
            io.BytesIO(data), header=0, names=names, usecols=kept, dtype=float, index_col=False, skipinitialspace=True
        ).to_numpy()
    except UsageError:
        raise
    except (ValueError, csv.Error) as error:
        _name_faulty_line(path, data)
        raise UsageError(f"cannot read {path}: {str(error).strip()}. {TABLE_FIX}") from error
    # The parser does not count the cells of columns that it skips.
    if np.count_nonzero(np.frombuffer(data, np.uint8) == ord(",")) != (len(values) + 1) * (len(columns) - 1):
        _name_faulty_line(path, data)

    values = np.where(np.isfinite(values), values, np.nan)
    values = values[~np.isnan(values).all(axis=1)]
    uncounted = np.isnan(values[:, kept.index("tcount")])
    if uncounted.any():
        notes.append(f"{path.name} has {counted(uncounted.sum(), 'row')} with no tcount, left out.")
    table = pd.DataFrame(values[~uncounted], columns=kept)
    for row in np.flatnonzero(np.diff(table["tcount"]) < 0)[:1]:
        raise UsageError(
            f"tcount in {path} falls from {table['tcount'][row]:g} to {table['tcount'][row + 1]:g}. "
            "Keep the rows of one run, in the order in which they were written."
        )
    if gaps := [name for name in kept if name not in _BLANK_AT_TIMES and _has_gaps(table[name].to_numpy())]:
        notes.append(f"Blank, NaN or infinite cells of {listed(gaps)} are left out.")
    return Progress(table, [name for name in columns if name], notes)


def is_wanted(column: str, wanted: Collection[str]) -> bool:
    is_wanted_info = column.startswith("info_") and EVERY_INFO_COLUMN in wanted
    return column == "tcount" or column in wanted or is_wanted_info


def whole_lines(path: Path) -> tuple[bytes, bytes]:
    """A file up to its last line end, and the rest."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return b"", b""
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check its permissions.") from error
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    return data[:end], data[end:]


def _rows(data: bytes) -> Any:
    return csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline=""), skipinitialspace=True)


def _header(path: Path, data: bytes) -> list[str]:
    names = [name.strip() for name in next(filter(None, _rows(data)), [])]
    if "tcount" not in names:
        raise UsageError(
            f"the first line of {path} has no column tcount: it starts {','.join(names)[:40]!r}. {TABLE_FIX}"
        )
    for name in filter(None, names):
        if names.count(name) > 1:
            raise UsageError(f"{path} has two columns called {name}. Remove one.")
    return names


def _name_faulty_line(path: Path, data: bytes) -> None:
    rows = _rows(data)
    try:
        header = next(filter(None, rows))
        for row in rows:
            where = f"line {rows.line_num} of {path}"
            if any(map(str.strip, row)) and (len(row) < len(header) or any(row[len(header) :])):
                raise UsageError(
                    f"{where} has {counted(len(row), 'cell')}, but the header has {len(header)}. {TABLE_FIX}"
                )
            for name, cell in zip(header, row, strict=False):
                if not _is_number(cell):
                    raise UsageError(f"{where} has {cell[:40]!r} for {name}, which is not a number. {TABLE_FIX}")
    except (UnicodeDecodeError, csv.Error) as error:
        raise UsageError(f"{path} is not UTF-8 text. {TABLE_FIX}") from error


def _is_number(cell: str) -> bool:
    try:
        float(cell.strip() or 0)
    except ValueError:
        return False
    return True


def _has_gaps(values: np.ndarray) -> bool:
    """Blanks before the first value are normal: no episode had ended."""
    blank = np.isnan(values)
    return bool((blank[1:] & ~blank[:-1]).any())
