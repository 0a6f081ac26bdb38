"""`ppo-db stats` prints a table of runs, or tables that compare methods."""

import argparse
import json
from typing import Any

from ppo_db.analysis.naming import read_naming
from ppo_db.analysis.text import csv_text
from ppo_db.cli.options import add_folders, add_naming, at_least, print_notes
from ppo_db.errors import UsageError

_MOST_DIGITS = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folders(parser)
    parser.add_argument("--follow", action="store_true", help="Keep refreshing, until no run is live or yet to start.")
    summaries = parser.add_mutually_exclusive_group()
    summaries.add_argument(
        "--by-method",
        "--by_method",
        action="store_true",
        help="Compare the methods' final scores on each game, and over all games.",
    )
    summaries.add_argument(
        "--exploration",
        action="store_true",
        help="Compare how the methods explore each game: the seeds that solve it, the steps they need, and coverage.",
    )
    summaries.add_argument(
        "--noise",
        action="store_true",
        help="Compare how the methods cope with noise: the gain over random play that they keep, and their audits.",
    )
    text = "With --by-method: compare the scores that ppo-db eval stored under this name, such as sticky."
    parser.add_argument("--evaluation", metavar="NAME", help=text)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="Print JSON. With --follow, print a line per refresh.")
    formats.add_argument("--csv", action="store_true", help="Print CSV, with a row per run or per game and method.")
    formats.add_argument("--markdown", action="store_true", help="Print Markdown. On its own, it implies --by-method.")
    formats.add_argument("--latex", action="store_true", help="Print LaTeX. On its own, it implies --by-method.")
    parser.add_argument(
        "--digits", type=at_least(0, _MOST_DIGITS), metavar="N", help="The decimals to show. [enough for three digits]"
    )
    parser.add_argument("--transpose", action="store_true", help="Swap the rows and columns of --by-method.")
    add_naming(parser)


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.exploration or arguments.noise):
        arguments.by_method |= bool(arguments.markdown or arguments.latex or arguments.evaluation)
    compares = arguments.by_method or arguments.exploration or arguments.noise
    _check_flags(arguments, compares)
    if compares:
        _show_methods(arguments)
    else:
        _show_runs(arguments)


def _check_flags(arguments: argparse.Namespace, compares: bool) -> None:
    if arguments.follow and arguments.csv:
        raise UsageError("--csv is one table, so it cannot --follow. Use --json, which gives a line per refresh.")
    if arguments.follow and compares:
        raise UsageError("a table of methods is printed once, so it cannot --follow. Leave one out.")
    if (arguments.label or arguments.order or arguments.digits is not None) and not compares:
        raise UsageError("--label, --order and --digits are for tables of methods. Add --by-method or --exploration.")
    for name in ("transpose", "evaluation"):
        if getattr(arguments, name) and not arguments.by_method:
            raise UsageError(f"--{name} is only for the table of --by-method. Ask for that, or leave --{name} out.")
    if (arguments.transpose or arguments.digits is not None) and (arguments.json or arguments.csv):
        raise UsageError("--json and --csv give unrounded numbers in fixed fields. Leave --digits and --transpose out.")


def _show_runs(arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.reading.loading import follow_runs, read_runs
    from ppo_db.analysis.results.summary import SUMMARY_COLUMNS, flat_summary, summarise
    from ppo_db.analysis.tables.run_table import print_run_tables

    folders, follow = arguments.folders, arguments.follow
    snapshots = follow_runs(folders, SUMMARY_COLUMNS) if follow else iter([read_runs(folders, SUMMARY_COLUMNS)])
    if arguments.json:
        for runs in snapshots:
            print(json.dumps(list(map(summarise, runs)), indent=None if follow else 2), flush=True)
    elif arguments.csv:
        _print_csv(list(map(flat_summary, next(snapshots))))
    else:
        print_run_tables(snapshots, follow=follow)


def _show_methods(arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.reading.loading import notes_of, read_runs
    from ppo_db.analysis.results.exploration import EXPLORATION_COLUMNS
    from ppo_db.analysis.tables.exploration_table import ExplorationTables
    from ppo_db.analysis.tables.method_table import MethodTables, transposed
    from ppo_db.analysis.tables.noise_table import NoiseTables
    from ppo_db.analysis.tables.text_tables import latex, markdown

    runs = read_runs(arguments.folders, EXPLORATION_COLUMNS, arguments.evaluation)
    print_notes(notes_of(runs))
    kind = ExplorationTables if arguments.exploration else NoiseTables if arguments.noise else MethodTables
    results = kind(runs)
    naming = read_naming(arguments.label, arguments.order, results.names())
    if arguments.json:
        print(json.dumps(results.records(naming), indent=2))
    elif arguments.csv:
        _print_csv(results.records(naming))
    else:
        tables = [transposed(one) if arguments.transpose else one for one in results.texts(naming, arguments.digits)]
        print("\n\n".join(map(latex if arguments.latex else markdown, tables)))


def _print_csv(rows: list[dict[str, Any]]) -> None:
    print(csv_text(list(rows[0]), rows), end="")
