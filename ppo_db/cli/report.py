"""`ppo-db report` writes one HTML page that compares runs."""

import argparse
import collections

from ppo_db.analysis.text import counted, printable
from ppo_db.cli.options import add_folders, output_path, writing
from ppo_db.storage.atomic import replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folders(parser)
    parser.add_argument("--out", required=True, metavar="FILE.html", help="The page to write. It needs no other file.")


def run(arguments: argparse.Namespace) -> None:
    path = output_path(arguments.out, ".html", ".htm")
    from ppo_db.analysis.reading.loading import read_runs
    from ppo_db.analysis.report.page import REPORT_COLUMNS, render_report

    runs = read_runs(arguments.folders, REPORT_COLUMNS)
    page = render_report(runs)
    with writing(path), replacing(path) as file:
        file.write(page.encode(errors="replace"))
    states = ", ".join(f"{count:,} {state}" for state, count in collections.Counter(r.state for r in runs).items())
    print(printable(f"Wrote {path} on {counted(len(runs), 'run')}: {states}."))
