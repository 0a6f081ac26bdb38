"""The CSV files that a run appends to, in baselines' formats."""

import csv
import io
import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ppo_db.errors import UsageError
from ppo_db.runs.atomic import write_text

Row = Mapping[str, float | str | None]
TABLE_FIX = "Restore the file, or save it as UTF-8 CSV with the header first, commas between cells and plain numbers."


def append(path: Path, data: bytes, *, durable: bool = False) -> None:
    try:
        with path.open("ab") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        error.filename = str(path)
        raise


class Table:
    """A header and a line per row. None is an empty cell, and a new column pads the earlier rows."""

    def __init__(self, path: Path, columns: tuple[str, ...] = (), comment: str = "") -> None:
        self.path = path
        self._columns = list(columns)
        self._comment = comment

    def rows_until(self, counter: str, last: int, expected: float = math.inf) -> list[dict[str, str]]:
        """Reads the whole rows whose column `counter` is at most `last`. There should be `expected` of them."""
        rows, ends_cleanly = self._read()
        if rows and counter not in self._columns:
            start = ",".join(self._columns)[:40]
            raise UsageError(f"the header of {self.path} has no column {counter}: it starts {start!r}. {TABLE_FIX}")
        unfinished = rows.pop() if rows and not ends_cleanly else None
        kept = [row for row in rows if self._count(row, counter) <= last]
        # A kill leaves half a row, but an editor leaves a whole one without its line end.
        if unfinished and len(kept) < expected and None not in unfinished.values() and unfinished[counter]:
            least = self._count(kept[-1], counter) if kept else 0
            if least <= self._count(unfinished, counter) <= last:
                kept.append(unfinished)
        return kept

    def rewrite(self, rows: Sequence[Row]) -> None:
        if self._columns:
            header = dict(zip(self._columns, self._columns, strict=True))
            write_text(self.path, self._comment + self._lines([header, *rows]))

    def add(self, rows: list[Row]) -> None:
        if any(name not in self._columns for row in rows for name in row):
            earlier, _ = self._read()
            self._columns += sorted({name for row in rows for name in row}.difference(self._columns))
            self.rewrite(earlier)
        if rows:
            append(self.path, self._lines(rows).encode())

    def sync(self) -> None:
        if self._columns:
            append(self.path, b"", durable=True)

    def _read(self) -> tuple[list[dict[str, str]], bool]:
        """The rows, and whether the last one has its line end."""
        try:
            text = self.path.read_text("utf-8-sig") if self.path.exists() else ""
        except UnicodeDecodeError as error:
            raise UsageError(f"{self.path} is not UTF-8 text. {TABLE_FIX}") from error
        lines = text.splitlines()
        if len(lines) > 1 and lines[0].startswith("#"):
            self._comment = lines.pop(0) + "\n"
        if len(lines) < 2:  # At most a header, which may be cut short.
            return [], False
        reader = csv.DictReader(lines, skipinitialspace=True)
        self._columns = list(reader.fieldnames or self._columns)
        return [row for row in reader if any(row.values())], text.endswith("\n")

    def _count(self, row: dict[str, str], counter: str) -> float:
        try:
            return float(row[counter])
        except (TypeError, ValueError):
            raise UsageError(
                f"{self.path} has {row[counter]!r} for {counter}, which is not a number. {TABLE_FIX}"
            ) from None

    def _lines(self, rows: Sequence[Row]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n", extrasaction="ignore").writerows(rows)
        return text.getvalue()


def monitor_table(path: Path, env_id: str, has_rooms: bool) -> Table:
    header = json.dumps({"t_start": time.time(), "env_id": env_id})
    return Table(path, ("r", "l", "t", "step", *(("rooms", "positions") if has_rooms else ())), f"# {header} \n")
