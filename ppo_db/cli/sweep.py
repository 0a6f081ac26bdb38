"""`ppo-db sweep`"""

import argparse
import collections
import json
import shlex
from pathlib import Path

from ppo_db.cli.options import at_least, writing
from ppo_db.cli.parser import FAILED, STOPPED
from ppo_db.config.fields import as_list
from ppo_db.errors import UsageError
from ppo_db.studies.shipped_files import SHIPPED_STUDIES

_LISTS = ("games", "variants", "bonuses", "seeds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "ppo-db sweep STUDY --out DIR [--jobs N] [--dry-run] [--slurm] [--games A,B] [--set NAME=VALUE] ..."
    parser.epilog = (
        "Run the same command again to skip the finished runs and resume the others. The exit status is 0 if all "
        f"runs have finished, {FAILED} if one failed, {STOPPED} if the sweep was stopped, and 2 for bad input."
    )
    parser.add_argument("study", metavar="STUDY", help=f"A study's TOML file, or one of {', '.join(SHIPPED_STUDIES)}.")
    parser.add_argument("--out", required=True, metavar="DIR", help="The folder that holds the study's runs.")
    parser.add_argument("--jobs", type=at_least(1), default=1, metavar="N", help="Train N runs at a time. [1]")
    parser.add_argument("--dry-run", "--dry_run", action="store_true", help="Only list the runs and their cost.")
    parser.add_argument("--slurm", action="store_true", help="Write Slurm job arrays instead of training here.")
    parser.add_argument("--protocol", metavar="NAME", help="Play Atari games by the rules db, sticky or noop.")
    for name in _LISTS:
        parser.add_argument(f"--{name}", action="append", metavar="A,B", help=f"Run only these of the study's {name}.")
    for flag, metavar, text in (
        ("--set", "NAME=VALUE", "Change a setting of ppo-db train for all games, such as num_timesteps=1e7."),
        ("--axis", "NAME=A,B", "Try each value of a setting, such as algo=ppo,a2c, instead of the study's values."),
    ):
        parser.add_argument(flag, action="append", type=_pair, default=[], metavar=metavar, help=f"{text} Repeatable.")


def run(arguments: argparse.Namespace) -> int:
    from ppo_db.studies.axes import parse_axes
    from ppo_db.studies.runner import Sweep
    from ppo_db.studies.slots import check_jobs
    from ppo_db.studies.slurm import write_arrays
    from ppo_db.studies.study import read_axes, read_settings, read_study
    from ppo_db.studies.tasks import describe_tasks, plan_tasks, record_plan

    if arguments.slurm and arguments.jobs > 1:
        raise UsageError("--jobs trains here, while --slurm gives each run a task of its own. Leave one out.")
    check_jobs(arguments.jobs)
    changes = dict(arguments.set) | ({"protocol": arguments.protocol} if arguments.protocol else {})
    wrappers = [value for name, value in arguments.set if name == "wrapper"]
    if len(wrappers) > 1:
        changes["wrapper"] = json.dumps(wrappers)  # All of them apply, as with a repeated --wrapper of train.
    study = read_study(arguments.study)
    study = study.changed(read_settings("--set", changes), read_axes("--axis", parse_axes(arguments.axis)))
    chosen = {name: as_list(",".join(texts)) for name in _LISTS if (texts := getattr(arguments, name))}
    out = Path(arguments.out).expanduser()
    tasks = plan_tasks(study.selected(chosen), out)

    if arguments.dry_run:
        print("\n".join(describe_tasks(tasks)))
        return 0
    with writing(out):
        if arguments.slurm:
            print(write_arrays(tasks, out))
            return 0
        record_plan(tasks, out)
    return _summarise(Sweep(tasks, arguments.jobs).train(), out)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text} has no value. Write NAME=VALUE, such as lr=1e-4")
    return name.strip(), value


def _summarise(outcomes: dict[Path, str], out: Path) -> int:
    """Prints how the runs ended, and returns the sweep's exit status."""
    for folder, outcome in outcomes.items():
        if outcome == "failed":
            print(f"Failed: {folder}")
    counts = collections.Counter(outcomes.values())
    print(f"Of {len(outcomes):,} runs: {', '.join(f'{count:,} {outcome}' for outcome, count in counts.items())}.")
    if counts["finished"] < len(outcomes):
        print("Run the same command again to continue.")
        return FAILED if counts["failed"] else STOPPED
    print(f"Compare them with: ppo-db report {shlex.quote(str(out))} --out report.html")
    return 0
