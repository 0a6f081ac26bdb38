"""`ppo-db stats`"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ppo_db.cli.options import add_folders, add_naming, at_least, print_notes
from ppo_db.errors import UsageError

if TYPE_CHECKING:
    from ppo_db.analysis.reading.logged_run import Run
    from ppo_db.analysis.tables.text_tables import TextTable

_REFRESH_SECONDS = 2.0
_REST_PER_WORK = 10
_PIPE_WIDTH = 1000
_MOST_DIGITS = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folders(parser)
    parser.add_argument("--follow", action="store_true", help="Keep refreshing, until no run is live or yet to start.")
    summaries = parser.add_mutually_exclusive_group()
    summaries.add_argument(
        "--by-method",
        "--by_method",
        action="store_true",
        help="One table instead: each method's final score on each game, and over all games.",
    )
    summaries.add_argument(
        "--exploration",
        action="store_true",
        help="A table per game instead: each method's seeds that solve it, steps needed, and coverage.",
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="A list with an object per row; a line per refresh.")
    formats.add_argument("--csv", action="store_true", help="A row per run, or per game and method.")
    formats.add_argument("--markdown", action="store_true", help="The usual form of those tables. Alone: --by-method.")
    formats.add_argument("--latex", action="store_true", help="Those tables for booktabs. Alone: --by-method.")
    parser.add_argument(
        "--digits", type=at_least(0, _MOST_DIGITS), metavar="N", help="Decimals. [three digits for a game's largest]"
    )
    parser.add_argument("--transpose", action="store_true", help="Swap the rows and columns of --by-method.")
    add_naming(parser)


def run(arguments: argparse.Namespace) -> None:
    arguments.by_method |= (arguments.markdown or arguments.latex) and not arguments.exploration
    _check_flags(arguments)
    if arguments.by_method:
        _show_methods(arguments)
    elif arguments.exploration:
        _show_exploration(arguments)
    else:
        _show_runs(arguments)


def _check_flags(arguments: argparse.Namespace) -> None:
    sums_up = arguments.by_method or arguments.exploration
    if arguments.follow and arguments.csv:
        raise UsageError("--csv is one table, so it cannot --follow. Use --json, which gives a line per refresh.")
    if arguments.follow and sums_up:
        raise UsageError("a table of methods sums up a study once, so it cannot --follow. Leave one out.")
    if (arguments.label or arguments.order or arguments.digits is not None) and not sums_up:
        raise UsageError("--label, --order and --digits are for tables of methods. Add --by-method or --exploration.")
    if arguments.transpose and not arguments.by_method:
        raise UsageError("--transpose is for the table of --by-method. Add that flag, or leave this one out.")
    if (arguments.transpose or arguments.digits is not None) and (arguments.json or arguments.csv):
        raise UsageError("--json and --csv give unrounded numbers in fixed fields. Leave --digits and --transpose out.")


def _show_runs(arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.results.summary import flat_summary, summarise

    views = _views(arguments.folders, follow=arguments.follow)
    if arguments.json:
        for runs in views:
            print(json.dumps(list(map(summarise, runs)), indent=None if arguments.follow else 2), flush=True)
    elif arguments.csv:
        _print_records(list(map(flat_summary, next(views))), arguments)
    else:
        _show(views, follow=arguments.follow)


def _show_methods(arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.naming import read_naming
    from ppo_db.analysis.tables.method_table import MethodTable, transposed

    methods = MethodTable(_read_for_summary(arguments.folders))
    naming = read_naming(arguments.label, arguments.order, methods.names())
    if arguments.json or arguments.csv:
        _print_records(methods.records(naming), arguments)
    else:
        table = methods.text(naming, arguments.digits)
        _print_tables([transposed(table) if arguments.transpose else table], arguments)


def _show_exploration(arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.naming import read_naming
    from ppo_db.analysis.results.exploration import explore
    from ppo_db.analysis.tables.exploration_table import records, text_table

    results = explore(_read_for_summary(arguments.folders))
    if not results:
        raise UsageError(
            "no run has a goal, or has finished with coverage or a first reward to show. Wait for the runs, "
            'train with --coverage-key, or give a study\'s game a goal: solved = {column = "eprew", at = 0.9}.'
        )
    names = [name for one in results for name in (one.game, one.variant, *(row.method for row in one.methods))]
    naming = read_naming(arguments.label, arguments.order, dict.fromkeys(names))
    results = naming.ordered(results, lambda result: result.game)
    if arguments.json or arguments.csv:
        _print_records(records(results, naming), arguments)
    else:
        _print_tables([text_table(result, naming, arguments.digits) for result in results], arguments)


def _read_for_summary(folders: list[str]) -> list["Run"]:
    from ppo_db.analysis.reading.loading import notes_of, read_runs
    from ppo_db.analysis.results.exploration import EXPLORATION_COLUMNS

    runs = read_runs(folders, EXPLORATION_COLUMNS)
    print_notes(notes_of(runs))
    return runs


def _print_records(rows: list[dict[str, Any]], arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.text import csv_text

    print(json.dumps(rows, indent=2) + "\n" if arguments.json else csv_text(list(rows[0]), rows), end="")


def _print_tables(tables: list["TextTable"], arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.tables.text_tables import latex, markdown

    print("\n\n".join(map(latex if arguments.latex else markdown, tables)))


def _views(folders: list[str], *, follow: bool) -> Iterator[list["Run"]]:
    """The runs now and, when following, whenever one has moved on."""
    from ppo_db.analysis.reading.loading import read_runs
    from ppo_db.analysis.results.summary import SUMMARY_COLUMNS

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

    from ppo_db.analysis.tables.run_table import overview

    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    tables = (overview(runs, trends=not console.options.ascii_only) for runs in views)
    if follow and sys.stdout.isatty():
        with Live(console=console, auto_refresh=False) as live:
            for table in tables:
                live.update(table, refresh=True)
    else:
        for table in tables:
            console.print(table)
