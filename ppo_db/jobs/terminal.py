"""What a run shows on standard output: a progress bar on a terminal, and plain lines in a pipe."""

import contextlib
import datetime
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn


def update_line(row: Mapping[str, Any], total_steps: int) -> str:
    return f"update {row['n_updates']}  steps {row['tcount']:,}/{total_steps:,}  {_figures(row, total_steps)}"


def _figures(row: Mapping[str, Any], total_steps: int) -> str:
    left = datetime.timedelta(seconds=round(max(0, total_steps - row["tcount"]) / row["tps"]))
    if "best_score" in row:
        score = "best route -" if row["best_score"] is None else f"best route {row['best_score']:,.10g}"
        score += f"  rooms {row['rooms_seen']}" if "rooms_seen" in row else ""
    else:
        score = "score -" if row["eprew"] is None else f"score {row['eprew']:.2f}"
        score += f"  route {row['route_learned']:.0%}" if "route_learned" in row else ""
    bonus = f"  bonus {row['bonus_mean']:.3g}" if "bonus_mean" in row else ""
    return f"{score}{bonus}  {row['tps']:,.0f} steps/s  {left} left"


@contextlib.contextmanager
def _despite_closed_output() -> Iterator[None]:
    """Training goes on even if standard output cannot be written."""
    try:
        yield
    except UnicodeError:
        pass  # The log has the line.
    except (OSError, ValueError):
        # Also keeps Python from failing when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


class Terminal:
    def __init__(self, total_steps: int, *, silent: bool) -> None:
        self._total_steps = total_steps
        self._silent = silent or sys.stdout is None
        self._bar: Progress | None = None

    def say(self, line: str) -> None:
        with _despite_closed_output():
            if self._bar is not None:
                self._bar.console.print(line, markup=False, highlight=False)
            elif not self._silent:
                print(line, flush=True)

    def start_bar(self, steps: int) -> None:
        if not self._silent and sys.stdout.isatty():
            columns = BarColumn(None), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=Console(), auto_refresh=False)
            self._task = self._bar.add_task("first update", total=self._total_steps, completed=steps)
            with _despite_closed_output():
                self._bar.start()

    def show_update(self, row: Mapping[str, Any]) -> None:
        if self._bar is None:
            self.say(update_line(row, self._total_steps))
            return
        with _despite_closed_output():
            description = _figures(row, self._total_steps)
            self._bar.update(self._task, completed=row["tcount"], description=description, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            with _despite_closed_output():
                self._bar.stop()
            self._bar = None
