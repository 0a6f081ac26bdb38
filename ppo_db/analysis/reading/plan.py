"""Reads and writes study.json, which lists a study's runs and goals. It lets tables show runs that never started."""

import contextlib
import dataclasses
import fcntl
import functools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from ppo_db.analysis.reading.goals import Goal, read_goal
from ppo_db.errors import UsageError
from ppo_db.migrations import FORMAT, check_format
from ppo_db.storage.atomic import write_text

PLAN_FILE = "study.json"
DEPTH = 3
"""A study's runs lie this many folders below it, at game/variant/method-seed."""


@dataclasses.dataclass(frozen=True)
class Planned:
    folder: str  # Relative to the study's folder.
    game: str
    variant: str
    method: str
    seed: int
    is_search: bool = False

    def entry(self) -> dict[str, object]:
        """Only a search's entry has `is_search`, so earlier versions can still read a study of policies."""
        return {name: value for name, value in vars(self).items() if name != "is_search" or value}


@dataclasses.dataclass
class Plan:
    runs: dict[str, Planned]  # By folder.
    goals: dict[str, Goal]  # By game.

    @functools.cached_property
    def methods(self) -> frozenset[str]:
        return frozenset(run.method for run in self.runs.values())


def read_plan(study: Path) -> Plan:
    path = study / PLAN_FILE
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= FORMAT:  # A newer format gets its own message below.
            runs = {entry["folder"]: Planned(**entry) for entry in content["runs"]}
            goals = {game: read_goal(goal) for game, goal in content.get("goals", {}).items()}
    except (FileNotFoundError, NotADirectoryError):
        return Plan({}, {})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"cannot read {path} ({error}). Delete it, and run the sweep again.") from error
    check_format(content["format"], path)
    return Plan(runs, goals)


def extend_plan(study: Path, runs: Iterable[Planned], goals: Mapping[str, Goal | None] | None = None) -> None:
    """Adds runs to the plan, and sets the goal of each game in `goals`. A goal of None removes that game's goal."""
    with (study / ".study.lock").open("a") as lock:
        with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        before = read_plan(study)
        after = Plan(
            before.runs | {run.folder: run for run in runs},
            {game: goal for game, goal in {**before.goals, **(goals or {})}.items() if goal},
        )
        if after != before:
            content = {"format": FORMAT, "runs": [run.entry() for run in after.runs.values()]}
            if after.goals:
                content["goals"] = {game: dataclasses.asdict(goal) for game, goal in after.goals.items()}
            write_text(study / PLAN_FILE, json.dumps(content, indent=1) + "\n")
