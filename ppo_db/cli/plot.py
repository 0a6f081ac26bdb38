"""`ppo-db plot` draws learning curves, or maps of the positions that agents visited."""

import argparse
from pathlib import Path

from ppo_db.analysis.naming import read_naming
from ppo_db.analysis.text import csv_text, printable
from ppo_db.cli.figure_flags import add_figure_flags, check_figure_flags, read_limits, read_look
from ppo_db.cli.options import add_folders, add_naming, at_least, output_path, print_notes, writing
from ppo_db.config.fields import as_list
from ppo_db.errors import UsageError
from ppo_db.storage.atomic import replacing, write_text

_DEFAULT_FILE, _DEFAULT_MAPS = "plot.png", "maps.png"
_FORMATS = (".png", ".svg", ".pdf")
_MEASURES = ("visits", "bonus", "deaths", "rewards")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folders(parser)
    for_curves = [
        parser.add_argument(
            "--y", metavar="COLUMN", help="The column to draw. [eprew, the score, or best_score for searches]"
        ),
        parser.add_argument("--x", default="steps", choices=("steps", "frames", "time"), help="The x axis. [steps]"),
        parser.add_argument(
            "--group-by",
            "--group_by",
            type=as_list,
            default=["method"],
            metavar="NAMES",
            help="Draw a curve for each method, variant, run or value of a setting. Join several by commas. [method]",
        ),
        parser.add_argument("--bins", type=at_least(1), default=100, metavar="N", help="Average within N bins. [100]"),
        *add_figure_flags(parser),
    ]
    parser.set_defaults(curve_defaults={flag.dest: flag.default for flag in for_curves})
    parser.add_argument(
        "--visits",
        action="store_true",
        help=f"Draw maps of the positions visited instead, to {_DEFAULT_MAPS} or --out.",
    )
    parser.add_argument("--of", choices=_MEASURES, help="With --visits: what the maps show. [visits]")
    text = "With --visits: map only this range of a run's steps, as in 1e6,2e6 or 1e6, for all from there on."
    parser.add_argument("--steps", type=read_limits, metavar="LOW,HIGH", help=text)
    add_naming(parser)
    parser.add_argument(
        "--out", metavar="FILE", help=f"A .png, .svg or .pdf file. A .csv beside it gets the numbers. [{_DEFAULT_FILE}]"
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.visits:
        _plot_visits(arguments)
    elif arguments.of or arguments.steps:
        raise UsageError("--of and --steps are for maps. Add --visits, or limit a curve's steps with --xlim.")
    else:
        _plot_curves(arguments)


def _plot_visits(arguments: argparse.Namespace) -> None:
    for name, default in arguments.curve_defaults.items():
        if getattr(arguments, name) != default:
            raise UsageError(f"--{name.replace('_', '-')} is for curves, and --visits draws maps. Leave one out.")
    path = output_path(arguments.out or _DEFAULT_MAPS, *_FORMATS)
    if not arguments.out and path.exists():
        raise UsageError(f"{path} exists. Replace it with --out {path}, or choose another name.")
    from ppo_db.analysis.figures.visit_figure import draw_maps
    from ppo_db.analysis.figures.visit_maps import make_maps, why_no_map
    from ppo_db.analysis.reading.loading import read_runs

    runs, measure = read_runs(arguments.folders, {"epcount"}), arguments.of or "visits"
    games, notes = make_maps(runs, measure, arguments.steps or (None, None))
    print_notes(notes)
    if not games:
        raise UsageError(why_no_map(runs, measure))

    names = [maps.game for maps in games] + [one.method for maps in games for one in maps.maps]
    naming = read_naming(arguments.label, arguments.order, dict.fromkeys(names))
    drawing = draw_maps(games, path.suffix.lower()[1:], naming)
    with writing(path), replacing(path) as file:
        file.write(drawing.data)
    print_notes(drawing.notes)
    print(printable(f"Wrote {path}"))


def _plot_curves(arguments: argparse.Namespace) -> None:
    check_figure_flags(arguments)
    path = output_path(arguments.out or _DEFAULT_FILE, *_FORMATS)
    numbers = output_path(path.with_suffix(".csv"), ".csv")
    from ppo_db.analysis.figures.curve_figure import caption, draw
    from ppo_db.analysis.figures.curves import AXES, CSV_COLUMNS, SCORE, make_chart, usual_column
    from ppo_db.analysis.reading.loading import notes_of, read_runs, require_columns
    from ppo_db.analysis.reading.logged_run import SCORE_COLUMNS

    if not _has_header(numbers, csv_text(CSV_COLUMNS, [])):
        for taken in filter(Path.exists, [numbers] if arguments.out else [numbers, path]):
            raise UsageError(f"{taken} exists, and is not from an earlier plot. Choose another name with --out.")
    runs = read_runs(arguments.folders, {arguments.y or SCORE, AXES[arguments.x], *SCORE_COLUMNS})
    column = usual_column(runs) if arguments.y is None else arguments.y
    if column == SCORE and all(run.is_search for run in runs):
        raise UsageError(f"a search plays no episodes, so it has no {SCORE}. Leave --y out to draw its best route.")
    require_columns(runs, [column, AXES[arguments.x]])
    options = {"axis": arguments.x, "bins": arguments.bins, "band": arguments.band, "log_x": arguments.log_x}
    chart = make_chart(runs, column, arguments.group_by, last_x=arguments.xlim[1], **options)
    if not chart.panels:
        raise UsageError(f"no run has a value of {column} yet. Wait for more updates, or choose another --y.")

    drawing = draw(chart, path.suffix.lower()[1:], read_look(arguments, chart.names(), chart.groups()))
    with writing(path), replacing(path) as file:
        file.write(drawing.data)
        write_text(numbers, csv_text(chart.csv_columns(), chart.rows()))
    print_notes([caption(chart)] if arguments.no_footnote else [])
    print_notes([*chart.notes, *drawing.notes, *notes_of(runs)])
    print(printable(f"Wrote {path} and {numbers}"))


def _has_header(path: Path, header: str) -> bool:
    try:
        with path.open("rb") as file:
            return header.strip().encode() in file.readline()
    except OSError:
        return False
