"""`ppo-db stats`"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ppo_db.cli.options import add_folders, print_notes
from ppo_db.errors import UsageError

if TYPE_CHECKING:
    from ppo_db.analysis.logged_run import Run

_REFRESH_SECONDS = 2.0
_REST_PER_WORK = 10
_PIPE_WIDTH = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folders(parser)
    parser.add_argument("--follow", action="store_true", help="Keep refreshing, until no run is live or yet to start.")
    parser.add_argument(
        "--exploration",
        action="store_true",
        help="A row per game and method instead, as Markdown: seeds that solve it, steps needed, and coverage.",
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="A list with an object per run; a line per refresh.")
    formats.add_argument("--csv", action="store_true", help="A row per run.")


def run(arguments: argparse.Namespace) -> None:
    if arguments.follow and arguments.csv:
        raise UsageError("--csv is one table, so it cannot --follow. Use --json, which gives a line per refresh.")
    if arguments.exploration:
        _show_exploration(arguments)
        return
    from ppo_db.analysis.summary import flat_summary, summarise
    from ppo_db.analysis.text import csv_text

    views = _views(arguments.folders, follow=arguments.follow)
    if arguments.json:
        for runs in views:
            print(json.dumps(list(map(summarise, runs)), indent=None if arguments.follow else 2), flush=True)
    elif arguments.csv:
        rows = list(map(flat_summary, next(views)))
        print(csv_text(list(rows[0]), rows), end="")
    else:
        _show(views, follow=arguments.follow)


def _show_exploration(arguments: argparse.Namespace) -> None:
    if arguments.follow:
        raise UsageError("--exploration sums up a study once, so it cannot --follow. Leave one out.")
    from ppo_db.analysis.exploration import EXPLORATION_COLUMNS, explore
    from ppo_db.analysis.exploration_table import markdown, records
    from ppo_db.analysis.loading import read_runs
    from ppo_db.analysis.text import csv_text

    runs = read_runs(arguments.folders, EXPLORATION_COLUMNS)
    print_notes(f"{run.name}: {note}" for run in runs for note in run.notes)
    results = explore(runs)
    if not results:
        raise UsageError(
            "no run has a goal, or has finished with coverage or a first reward to show. Wait for the runs, "
            'train with --coverage-key, or give a study\'s game a goal: solved = {column = "eprew", at = 0.9}.'
        )
    rows = records(results)
    if arguments.json:
        print(json.dumps(rows, indent=2))
    elif arguments.csv:
        print(csv_text(list(rows[0]), rows), end="")
    else:
        print(markdown(results))


def _views(folders: list[str], *, follow: bool) -> Iterator[list["Run"]]:
    """The runs now and, when following, whenever one has moved on."""
    from ppo_db.analysis.loading import read_runs
    from ppo_db.analysis.summary import SUMMARY_COLUMNS

    shown = None
    while True:
        started = time.monotonic()
        runs = read_runs(folders, SUMMARY_COLUMNS)
        rest = _REST_PER_WORK * (time.monotonic() - started)  # A large study must not slow its own training.
        if (now := [(run.name, run.state, run.steps) for run in runs]) != shown:
            yield runs
            shown = now
        if not follow or not any(run.state in ("starting", "running", "missing") for run in runs):
            return
        time.sleep(max(_REFRESH_SECONDS, rest))


def _show(views: Iterator[list["Run"]], *, follow: bool) -> None:
    from rich.console import Console
    from rich.live import Live

    from ppo_db.analysis.overview import overview

    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    tables = (overview(runs, trends=not console.options.ascii_only) for runs in views)
    if follow and sys.stdout.isatty():
        with Live(console=console, auto_refresh=False) as live:
            for table in tables:
                live.update(table, refresh=True)
    else:
        for table in tables:
            console.print(table)
