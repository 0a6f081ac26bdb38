"""The table that `ppo-db stats` shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.results.summary import LATEST, own_column, summarise
from ppo_db.analysis.text import compact, number, printable

_BARS = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 6
_HEADINGS = {
    "score": "score",
    "bonus": "bonus",
    "policy_loss": "policy\nloss",
    "value_loss": "value\nloss",
    "bonus_loss": "bonus\nloss",
    "entropy": "entropy",
    "rooms": "rooms",
    "steps_per_second": "steps/s",
}
_TREND_COLUMNS = LATEST | {"rooms": "rooms_seen"}
_STYLES = {"finished": "green", "running": "cyan", "starting": "cyan", "failed": "red", "stalled": "red"}


def trend(values: np.ndarray) -> str:
    """The means of equal parts of a series, as bars from its lowest to its highest."""
    if values.size < 2:
        return ""
    means = np.array([part.mean() for part in np.array_split(values, min(values.size, _TREND_WIDTH))])
    heights = (means - means.min()) / np.ptp(means) if np.ptp(values) and np.ptp(means) else 0 * means
    return "".join(_BARS[round(height * (len(_BARS) - 1))] for height in heights)


def overview(runs: Sequence[Run], *, trends: bool = True) -> Group:
    rows = [summarise(run) for run in runs]
    figures = [name for name in _HEADINGS if any(row[name] is not None for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column("run", overflow="fold")
    table.add_column("state\nsteps", overflow="fold")
    for name in figures:
        table.add_column(_HEADINGS[name], justify="right", overflow="fold")
    remarks = []
    for run, row in zip(runs, rows, strict=True):
        series = {name: run.values(own_column(run, _TREND_COLUMNS[name])) for name in figures}
        cells = [_two_lines(number(row[name]), trend(series[name]) if trends else "") for name in figures]
        seed = "" if run.seed is None else f" seed {run.seed}"
        what = f"{run.game} {run.variant} {run.method}{seed}" if run.game else ""
        state = _two_lines(run.state, _steps(run, row), _STYLES.get(run.state, "yellow"))
        table.add_row(_two_lines(run.name, what, "bold"), state, *cells)
        for style, texts in (("red", row["warnings"]), ("", row["notes"])):
            remarks += [Text(printable(f"{run.name}: {text}"), style) for text in texts]
    return Group(table, *([Text(), *remarks] if remarks else []))


def _steps(run: Run, row: dict[str, Any]) -> str:
    has_target = row["target_steps"] and run.state != "finished" and not run.is_floor
    return compact(row["steps"]) + (f"/{compact(row['target_steps'])}" if has_target else "")


def _two_lines(first: str, second: str, style: str = "") -> Text:
    return Text.assemble((printable(first), style), "\n", printable(second))
