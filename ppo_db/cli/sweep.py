"""`ppo-db sweep`"""

import argparse
import collections
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ppo_db.cli.options import at_least
from ppo_db.cli.parser import FAILED, STOPPED
from ppo_db.config.fields import as_list
from ppo_db.errors import UsageError
from ppo_db.studies.shipped_files import shipped_names

if TYPE_CHECKING:
    from ppo_db.studies.tasks import Task

_AXES = ("games", "variants", "bonuses", "seeds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "ppo-db sweep STUDY --out DIR [--jobs N] [--dry-run] [--slurm] [--games A,B] [--set NAME=VALUE] ..."
    parser.epilog = f"Exit status: 0 all finished, {STOPPED} stopped and saved, {FAILED} a run failed, 2 bad input."
    parser.add_argument("study", metavar="STUDY", help=f"{', '.join(shipped_names())}, or a TOML file.")
    parser.add_argument("--out", required=True, metavar="DIR", help="The study's folder. Run again to continue.")
    parser.add_argument(
        "--jobs", type=at_least(1), default=1, metavar="N", help="Train N runs at once, each on its own CPUs. [1]"
    )
    parser.add_argument("--dry-run", "--dry_run", action="store_true", help="List the runs and their cost, and stop.")
    parser.add_argument("--slurm", action="store_true", help="Write Slurm job arrays instead of training.")
    for axis in _AXES:
        parser.add_argument(f"--{axis}", action="append", metavar="A,B", help=f"Only these of the study's {axis}.")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="Change a setting for every game."
    )
    parser.add_argument(
        "--axis",
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="A run for each of these values of any setting, such as algo=ppo,a2c. It replaces the study's own axis.",
    )


def run(arguments: argparse.Namespace) -> int:
    pairs = [_pair("--set", text, "num_timesteps=1e7") for text in arguments.set]
    changes = dict(pairs)
    if len(wrappers := [value for name, value in pairs if name == "wrapper"]) > 1:
        changes["wrapper"] = json.dumps(wrappers)  # As with train's --wrapper, they add up.
    axis_texts = [_pair("--axis", text, "lr=1e-4,3e-4") for text in arguments.axis]
    chosen = {axis: as_list(",".join(lists)) for axis in _AXES if (lists := getattr(arguments, axis))}
    if arguments.jobs > 1:
        _check_jobs(arguments)
    from ppo_db.studies.axes import parse_values
    from ppo_db.studies.study import read_axes, read_settings, read_study
    from ppo_db.studies.tasks import describe_tasks, plan_tasks, record_plan

    out = Path(arguments.out).expanduser()
    values: dict[str, list[object]] = collections.defaultdict(list)
    for name, text in axis_texts:
        values[name] += parse_values(text)
    study = read_study(arguments.study).changed(read_settings("--set", changes)).varied(read_axes("--axis", values))
    tasks = plan_tasks(study.selected(chosen), out)
    if arguments.dry_run:
        print("\n".join(describe_tasks(tasks)))
        return 0
    if arguments.slurm:
        return _write_arrays(tasks, out)
    record_plan(tasks, out)
    return _train(tasks, out, arguments.jobs)


def _check_jobs(arguments: argparse.Namespace) -> None:
    if arguments.slurm:
        raise UsageError("--jobs trains here, while --slurm gives each run a task of its own. Leave one out.")
    from ppo_db.studies.slots import check_jobs

    check_jobs(arguments.jobs)


def _pair(flag: str, text: str, example: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"{flag} {text} has no value. Write NAME=VALUE, such as {example}.")
    return name.strip(), value


def _write_arrays(tasks: Sequence["Task"], out: Path) -> int:
    import shlex

    from ppo_db.studies.slurm import template_path, write_arrays

    scripts = write_arrays(tasks, out)
    if not scripts:
        print("No run is left to submit: each has finished or is training.")
        return 0
    print(f"To change partition, time or modules, edit {template_path(out)} and run this again. Submit with:")
    print("\n".join(f"  sbatch {shlex.quote(str(script))}" for script in scripts))
    return 0


def _train(tasks: Sequence["Task"], out: Path, jobs: int) -> int:
    import shlex

    from ppo_db.studies.runner import train_all

    outcomes = train_all(tasks, jobs)
    counts = collections.Counter(outcomes.values())
    for folder in (folder for folder, outcome in outcomes.items() if outcome == "failed"):
        print(f"Failed: {folder}")
    print(f"Of {len(tasks):,} runs: {', '.join(f'{count:,} {outcome}' for outcome, count in counts.items())}.")
    if counts["finished"] < len(tasks):
        print("Run the same command again to continue.")
        return FAILED if counts["failed"] else STOPPED
    print(f"Compare them with: ppo-db report {shlex.quote(str(out))} --out report.html")
    return 0
