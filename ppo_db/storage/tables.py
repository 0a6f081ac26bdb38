"""The CSV files that a run appends to, in baselines' formats."""

import codecs
import csv
import io
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ppo_db.errors import UsageError
from ppo_db.storage.atomic import replacing

Row = Mapping[str, float | str | None]
Names = Callable[[Sequence[str]], list[str]]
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
    """A CSV file that grows by rows. None is written as an empty cell, and a new column is empty in earlier rows."""

    def __init__(self, path: Path, columns: tuple[str, ...] = (), comment: str = "", names: Names = list) -> None:
        """`comment` is a line above the header. `names` translates an existing file's header into column names."""
        self._names = names
        self.path = path
        self._columns = list(columns)
        self._comment = comment
        self._until: tuple[str, float, float] = "", 0, 0

    def count_until(self, counter: str, last: int, expected: float = math.inf) -> int:
        """Selects and counts the complete rows whose `counter` is at most `last`. There should be `expected` rows."""
        self._until = counter, last, expected
        return sum(1 for _ in self.kept_rows())

    def highest(self, counter: str) -> int:
        """Returns the highest count in the complete rows, or 0 if there are none."""
        self._until = counter, math.inf, math.inf
        return int(max((self._count(row, counter) for row in self.kept_rows()), default=0))

    def kept_rows(self) -> Iterator[dict[str, str]]:
        """Yields the rows that `count_until` selected, reading them one at a time."""
        return (row for row, is_kept in self._judged_rows() if is_kept)

    def cut(self, aside: Callable[[Path], Path]) -> None:
        """Moves the rows that `count_until` did not select to a file of their own, which `aside` names."""
        later = (row for row, is_kept in self._judged_rows() if not is_kept)
        if first := next(later, None):
            self._write(aside(self.path), itertools.chain([first], later), self._columns)
        self._rewrite(self.kept_rows())

    def add(self, rows: list[Row]) -> None:
        if new := sorted({name for row in rows for name in row}.difference(self._columns)):
            self._rewrite((row for row, _ in self._read()), new)
        if rows:
            text = io.StringIO()
            self._writer(text, self._columns).writerows(rows)
            append(self.path, text.getvalue().encode())

    def sync(self) -> None:
        if self._columns:
            append(self.path, b"", durable=True)

    def _judged_rows(self) -> Iterator[tuple[dict[str, str], bool]]:
        """Yields each row that has all its cells, and whether `count_until` selected it."""
        counter, last, expected = self._until
        kept, previous_count = 0, 0.0
        for row, has_line_end in self._read():
            if counter not in row:
                start = ",".join(self._columns)[:40]
                raise UsageError(f"the header of {self.path} has no column {counter}: it starts {start!r}. {TABLE_FIX}")
            # A last row without a line end may be half written by a killed job, or whole and saved by an editor.
            if not has_line_end and (None in row.values() or not row[counter]):
                return
            if not has_line_end and kept >= expected:
                yield row, False
                return
            count = self._count(row, counter)
            is_kept = count <= last and (has_line_end or count >= previous_count)
            if is_kept:
                kept, previous_count = kept + 1, count
            yield row, is_kept

    def _rewrite(self, rows: Iterable[Row], new_columns: Sequence[str] = ()) -> None:
        if columns := [*self._columns, *new_columns]:
            self._write(self.path, rows, columns)
            self._columns = columns

    def _write(self, path: Path, rows: Iterable[Row], columns: list[str]) -> None:
        with replacing(path) as file:
            text = codecs.getwriter("utf-8")(file)
            text.write(self._comment)
            writer = self._writer(text, columns)
            writer.writeheader()
            writer.writerows(rows)

    def _read(self) -> Iterator[tuple[dict[str, str], bool]]:
        """Yields each row and whether it has a line end. If the file has rows, the table adopts its header."""
        if not self.path.exists():
            return
        line = ""

        def lines(file: Iterable[str]) -> Iterator[str]:
            nonlocal line
            for number, line in enumerate(file):
                if number or not line.startswith("#"):
                    yield line
                elif line.endswith("\n"):
                    self._comment = line

        try:
            with self.path.open(encoding="utf-8-sig") as file:
                reader = csv.DictReader(lines(file), skipinitialspace=True)
                reader.fieldnames = columns = self._names(reader.fieldnames or [])
                for row in reader:
                    self._columns = columns
                    if any(row.values()):
                        yield row, line.endswith("\n")
        except (UnicodeDecodeError, csv.Error) as error:
            raise UsageError(f"{self.path} is not UTF-8 text. {TABLE_FIX}") from error

    def _count(self, row: dict[str, str], counter: str) -> float:
        try:
            return float(row[counter])
        except (TypeError, ValueError):
            raise UsageError(
                f"{self.path} has {row[counter]!r} for {counter}, which is not a number. {TABLE_FIX}"
            ) from None

    @staticmethod
    def _writer(text: Any, columns: list[str]) -> csv.DictWriter:
        return csv.DictWriter(text, columns, lineterminator="\n", extrasaction="ignore")
