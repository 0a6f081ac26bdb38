"""`ppo-db plot`"""

import argparse
import sys
from pathlib import Path

from ppo_db.cli.options import add_folders, at_least, output_path, writing
from ppo_db.errors import UsageError
from ppo_db.runs.atomic import replacing, write_text

_DEFAULT_FILE = "plot.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folders(parser)
    parser.add_argument("--y", default="eprew", metavar="COLUMN", help="Of progress.csv. [eprew, the score]")
    parser.add_argument("--x", default="steps", choices=("steps", "frames", "time"), help="[steps]")
    parser.add_argument(
        "--group-by",
        "--group_by",
        default="method",
        metavar="NAMES",
        help="What gets a curve of its own: method, variant, run or any setting, joined by commas. [method]",
    )
    parser.add_argument("--bins", type=at_least(1), default=100, metavar="N", help="Fewer smooth more. [100]")
    parser.add_argument(
        "--out", metavar="FILE", help=f"A .png, .svg or .pdf. The numbers go beside it, as .csv. [{_DEFAULT_FILE}]"
    )


def run(arguments: argparse.Namespace) -> None:
    path = output_path(arguments.out or _DEFAULT_FILE, ".png", ".svg", ".pdf")
    numbers = output_path(path.with_suffix(".csv"), ".csv")
    from ppo_db.analysis.curves import AXES, CSV_COLUMNS, make_chart
    from ppo_db.analysis.loading import read_runs, require_columns
    from ppo_db.analysis.logged_run import SCORE_COLUMNS
    from ppo_db.analysis.text import csv_text, printable

    if not _starts_with(numbers, csv_text(CSV_COLUMNS, [])):
        for taken in filter(Path.exists, [numbers] if arguments.out else [numbers, path]):
            raise UsageError(f"{taken} exists, and is not from an earlier plot. Choose another name with --out.")
    runs = read_runs(arguments.folders, {arguments.y, AXES[arguments.x], *SCORE_COLUMNS})
    require_columns(runs, [arguments.y, AXES[arguments.x]])
    group_by = [name.strip() for name in arguments.group_by.split(",")]
    chart = make_chart(runs, arguments.y, arguments.x, group_by, arguments.bins)
    if not chart.panels:
        raise UsageError(f"no run has a value of {arguments.y} yet. Wait for more updates, or choose another --y.")

    from ppo_db.analysis.figure import draw

    with writing(path), replacing(path) as file:
        file.write(draw(chart, path.suffix.lower()[1:]))
        write_text(numbers, csv_text(CSV_COLUMNS, chart.rows()))
    for note in [*chart.notes, *(f"{run.name}: {note}" for run in runs for note in run.notes)]:
        print(f"Note: {printable(note)}", file=sys.stderr)
    print(printable(f"Wrote {path} and {numbers}"))


def _starts_with(path: Path, header: str) -> bool:
    try:
        with path.open("rb") as file:
            return header.strip().encode() in file.readline()
    except OSError:
        return False
