"""study.json: the runs that a sweep has been asked for, so that those which never started are missed, and goals."""

import contextlib
import dataclasses
import fcntl
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ppo_db.analysis.reading.goals import Goal, read_goal
from ppo_db.errors import UsageError
from ppo_db.migrations import FORMAT, check_format
from ppo_db.storage.atomic import write_text

PLAN_FILE = "study.json"
_LOCK_FILE = ".study.lock"
DEPTH = 3
"""A study's runs lie at game/variant/method-seed."""


@dataclasses.dataclass(frozen=True)
class Planned:
    folder: str  # Relative to the study's.
    game: str
    variant: str
    method: str
    seed: int


class Plan(NamedTuple):
    runs: dict[str, Planned]  # By folder.
    goals: dict[str, Goal]  # By game.


def read_plan(study: Path) -> Plan:
    path = study / PLAN_FILE
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], path)
        runs = {entry["folder"]: Planned(**entry) for entry in content["runs"]}
    except (FileNotFoundError, NotADirectoryError):
        return Plan({}, {})
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _unreadable(path, error) from error
    try:
        return Plan(runs, {game: read_goal(goal) for game, goal in content.get("goals", {}).items()})
    except (UsageError, AttributeError) as error:
        raise _unreadable(path, error) from error


def extend_plan(study: Path, runs: Iterable[Planned], goals: Mapping[str, Goal | None] | None = None) -> None:
    """`goals` replaces those of its games. None takes a game's goal away."""
    with (study / _LOCK_FILE).open("a") as lock:
        with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        _extend(study, runs, goals)


def _extend(study: Path, runs: Iterable[Planned], goals: Mapping[str, Goal | None] | None) -> None:
    before = read_plan(study)
    after = Plan(
        before.runs | {run.folder: run for run in runs},
        {game: goal for game, goal in {**before.goals, **(goals or {})}.items() if goal},
    )
    if after != before:
        content = {"format": FORMAT, "runs": [dataclasses.asdict(run) for run in after.runs.values()]}
        if after.goals:
            content["goals"] = {game: dataclasses.asdict(goal) for game, goal in after.goals.items()}
        write_text(study / PLAN_FILE, json.dumps(content, indent=1) + "\n")


def _unreadable(path: Path, error: Exception) -> UsageError:
    return UsageError(f"cannot read {path} ({error}). Delete it, and run the sweep again.")
