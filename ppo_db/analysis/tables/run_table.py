"""Prints the table of `ppo-db stats`, which has a row per run."""

import sys
from collections.abc import Iterable, Sequence

import numpy as np
from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.results.summary import LATEST, column_of_learner, summarise
from ppo_db.analysis.text import compact, number, printable

_BARS = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 6
_PIPE_WIDTH = 1000
_FIELDS = (
    *("score", "best_score", "best_route_steps", "bonus"),
    *("policy_loss", "value_loss", "bonus_loss", "entropy", "rooms", "steps_per_second"),
)
_HEADINGS = {"best_score": "search's\nbest score", "best_route_steps": "route\nsteps", "steps_per_second": "steps/s"}
_TREND_COLUMNS = LATEST | {"rooms": "rooms_seen"}
_STYLES = {"finished": "green", "running": "cyan", "starting": "cyan", "failed": "red", "stalled": "red"}


def trend(values: np.ndarray) -> str:
    """Draws a series as a few bars, each of which is the mean of an equal part of it."""
    if values.size < 2:
        return ""
    means = np.array([part.mean() for part in np.array_split(values, min(values.size, _TREND_WIDTH))])
    heights = (means - means.min()) / np.ptp(means) if np.ptp(values) and np.ptp(means) else 0 * means
    return "".join(_BARS[round(height * (len(_BARS) - 1))] for height in heights)


def print_run_tables(snapshots: Iterable[Sequence[Run]], *, follow: bool) -> None:
    """Prints a table for each snapshot. When following in a terminal, each table replaces the one before."""
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    tables = (_table(runs, trends=not console.options.ascii_only) for runs in snapshots)
    if follow and sys.stdout.isatty():
        with Live(console=console, auto_refresh=False) as live:
            for table in tables:
                live.update(table, refresh=True)
    else:
        for table in tables:
            console.print(table)


def _table(runs: Sequence[Run], *, trends: bool) -> Group:
    rows = [summarise(run) for run in runs]
    fields = [name for name in _FIELDS if any(row[name] is not None for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column("run", overflow="fold")
    table.add_column("state\nsteps", overflow="fold")
    for name in fields:
        table.add_column(_HEADINGS.get(name, name.replace("_", "\n")), justify="right", overflow="fold")
    remarks = []
    for run, row in zip(runs, rows, strict=True):
        series = {name: run.values(column_of_learner(run, _TREND_COLUMNS[name])) for name in fields}
        cells = [_two_lines(number(row[name]), trend(series[name]) if trends else "") for name in fields]
        seed = "" if run.seed is None else f" seed {run.seed}"
        what = f"{run.game} {run.variant} {run.method}{seed}" if run.game else ""
        steps = compact(run.steps)
        if row["target_steps"] and run.state != "finished" and not run.is_random_play:
            steps += f"/{compact(row['target_steps'])}"
        state = _two_lines(run.state, steps, _STYLES.get(run.state, "yellow"))
        table.add_row(_two_lines(run.name, what, "bold"), state, *cells)
        for style, texts in (("red", row["warnings"]), ("", row["notes"])):
            remarks += [Text(printable(f"{run.name}: {text}"), style) for text in texts]
    return Group(table, *([Text(), *remarks] if remarks else []))


def _two_lines(first: str, second: str, style: str = "") -> Text:
    return Text.assemble((printable(first), style), "\n", printable(second))
