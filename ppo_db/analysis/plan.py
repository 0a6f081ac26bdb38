"""study.json: the runs that a sweep has been asked for, so that those which never started can be missed."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path

from ppo_db.errors import UsageError
from ppo_db.runs.archive import FORMAT, check_format
from ppo_db.runs.atomic import write_text

PLAN_FILE = "study.json"
DEPTH = 3
"""A study's runs lie at game/variant/method-seed."""


@dataclasses.dataclass(frozen=True)
class Planned:
    folder: str  # Relative to the study's.
    game: str
    variant: str
    method: str
    seed: int


def read_plan(study: Path) -> dict[str, Planned]:
    path = study / PLAN_FILE
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], path)
        return {entry["folder"]: Planned(**entry) for entry in content["runs"]}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"cannot read {path} ({error}). Delete it, and run the sweep again.") from error


def extend_plan(study: Path, runs: Iterable[Planned]) -> None:
    before = read_plan(study)
    after = before | {run.folder: run for run in runs}
    if after != before:
        entries = [dataclasses.asdict(run) for run in after.values()]
        write_text(study / PLAN_FILE, json.dumps({"format": FORMAT, "runs": entries}, indent=1) + "\n")
