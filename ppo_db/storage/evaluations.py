"""The results that `ppo-db eval` stores in a run folder, as eval-NAME.json."""

import json
from pathlib import Path
from typing import Any

from ppo_db.migrations import FORMAT, check_format
from ppo_db.storage.atomic import write_text
from ppo_db.storage.folder import RunFolder

_NEEDED = {"mean": int | float, "steps": int, "episodes": int, "variant": str, "trained_variant": str}


def write_evaluation(path: Path, result: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT} | result) + "\n")


def read_evaluation(path: Path) -> dict[str, Any] | None:
    """Returns None if the file is missing or damaged. Evaluating the run again replaces it."""
    try:
        result = json.loads(path.read_bytes())
        version = int(result.pop("format"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    check_format(version, path)
    return result if all(isinstance(result.get(name), kind) for name, kind in _NEEDED.items()) else None


def evaluation_names(folder: RunFolder) -> list[str]:
    return [path.stem.removeprefix("eval-") for path in folder.path.glob(folder.evaluation("*").name)]
