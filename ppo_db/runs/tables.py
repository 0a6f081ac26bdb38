"""The CSV files that a run appends to, in baselines' formats."""

import csv
import io
import json
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from ppo_db.runs.atomic import write_text

Row = Mapping[str, float | str | None]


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
        self._path = path
        self._columns = list(columns)
        self._comment = comment

    def cut(self, keep: Callable[[dict[str, str]], bool]) -> list[dict[str, str]]:
        """Opens the file, keeping the whole rows that `keep` accepts."""
        rows = list(filter(keep, self._read()))
        if self._columns:
            self._rewrite(rows)
        return rows

    def add(self, rows: list[Row]) -> None:
        if any(name not in self._columns for row in rows for name in row):
            earlier = self._read()
            self._columns += sorted({name for row in rows for name in row}.difference(self._columns))
            self._rewrite(earlier)
        if rows:
            append(self._path, self._lines(rows).encode())

    def sync(self) -> None:
        if self._columns:
            append(self._path, b"", durable=True)

    def _read(self) -> list[dict[str, str]]:
        text = self._path.read_text("utf-8-sig") if self._path.exists() else ""
        lines = text.split("\n")[:-1]  # What follows the last line end is half a row.
        if lines and lines[0].startswith("#"):
            self._comment = lines.pop(0) + "\n"
        reader = csv.DictReader(lines)
        self._columns = list(reader.fieldnames or self._columns)
        return list(reader)

    def _rewrite(self, rows: list) -> None:
        write_text(
            self._path, self._comment + self._lines([dict(zip(self._columns, self._columns, strict=True)), *rows])
        )

    def _lines(self, rows: list[Row]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n", extrasaction="ignore").writerows(rows)
        return text.getvalue()


def monitor_table(path: Path, env_id: str, has_rooms: bool) -> Table:
    header = json.dumps({"t_start": time.time(), "env_id": env_id})
    return Table(path, ("r", "l", "t", "step", *(("rooms", "positions") if has_rooms else ())), f"# {header} \n")
