"""Reads the CSV files of a run, which a live job may be writing, and names the line that is damaged."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppo_db.analysis.text import counted
from ppo_db.errors import UsageError
from ppo_db.storage.tables import Names


class CsvFormat(NamedTuple):
    required: tuple[str, ...]
    types: type[float] | Mapping[str, type]  # The type of all columns, or of some. pandas infers the others.
    fix: str  # The advice that ends an error message.


class MissingColumn(UsageError):
    """A file's header lacks a required column."""


def whole_lines(path: Path) -> tuple[bytes, bool]:
    """Returns the file up to its last line end, and whether a half-written row follows. A missing file is empty."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return b"", False
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check its permissions.") from error
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    return data[:end], bool(data[end:].strip())


def parse_csv(
    path: Path, data: bytes, form: CsvFormat, is_wanted: Callable[[str], bool] = bool, rename: Names = list
) -> tuple[pd.DataFrame, list[str]]:
    """Returns a table of the wanted columns in `data`, and the names of all columns. `path` is for messages."""
    header = rename(_header(path, data, form))
    columns = [name for name in header if name]
    try:
        table = pd.read_csv(
            io.BytesIO(data),
            header=0,
            names=[name or f"unnamed {index}" for index, name in enumerate(header)],
            usecols=list(filter(is_wanted, columns)),
            dtype=form.types,
            index_col=False,
            skipinitialspace=True,
        )
    except (ValueError, OverflowError) as error:
        _check_each_line(path, data, form)
        raise UsageError(f"cannot read {path}: {str(error).strip()}. {form.fix}") from error
    # pandas accepts rows with too few or too many cells. Counting commas is a fast way to suspect one.
    if np.count_nonzero(np.frombuffer(data, np.uint8) == ord(",")) != (len(table) + 1) * (len(header) - 1):
        _check_each_line(path, data, form)
    return table, columns


def _rows(path: Path, data: bytes, form: CsvFormat) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and the cells of each row that is not empty."""
    reader = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline=""), skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader if row)
    except (UnicodeDecodeError, csv.Error) as error:
        raise UsageError(f"{path} is not UTF-8 text. {form.fix}") from error


def _header(path: Path, data: bytes, form: CsvFormat) -> list[str]:
    _, cells = next(_rows(path, data, form), (0, []))
    names = [cell.strip() for cell in cells]
    for name in form.required:
        if name not in names:
            start = ",".join(names)[:40]
            raise MissingColumn(f"the header of {path} has no column {name}: it starts {start!r}. {form.fix}")
    for name in names:
        if name and names.count(name) > 1:
            raise UsageError(f"{path} has two columns called {name}. Remove one.")
    return names


def _check_each_line(path: Path, data: bytes, form: CsvFormat) -> None:
    """Raises UsageError at the first row that has a surplus cell, lacks a number, or has text in place of one."""
    rows = _rows(path, data, form)
    _, header = next(rows)
    for line, row in rows:
        if not "".join(row).strip():
            continue
        where = f"line {line} of {path}"
        for name, cell in itertools.zip_longest(header, row):
            is_numeric = name is not None and (form.types is float or name in form.required)
            if (name is None and cell) or (is_numeric and cell is None):
                raise UsageError(
                    f"{where} has {counted(len(row), 'cell')}, but the header has {len(header)}. {form.fix}"
                )
            try:
                if is_numeric and cell.strip():
                    float(cell)
            except ValueError:
                raise UsageError(f"{where} has {cell[:40]!r} for {name}, which is not a number. {form.fix}") from None
