"""Finds Minari, and the dataset that `--demos` names."""

import importlib.util
import os
from pathlib import Path

from ppo_db.errors import UsageError

DATA, METADATA = "data", "metadata.json"


def require_minari() -> None:
    if not importlib.util.find_spec("minari"):
        raise UsageError('stored episodes need Minari. In the checkout, run: pip install ".[minari]"')


def data_folder(name: str) -> Path:
    """Returns the dataset's data folder. `name` is a path if that exists, and otherwise an id in Minari's folder."""
    given = Path(name).expanduser()
    minari_home = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari/datasets")
    root = given if os.path.exists(given) else minari_home / name  # noqa: PTH110  (Path.exists raises on long names.)
    if not os.path.exists(root):  # noqa: PTH110
        raise UsageError(
            f"there is no dataset {name}, neither as a folder nor in {minari_home}. "
            "Make one with ppo-db record, or fetch one with minari download."
        )
    for folder in (root / DATA, root):
        if os.path.isfile(folder / METADATA):  # noqa: PTH113
            return folder
    raise UsageError(
        f"{root} is not a Minari dataset: it has no {DATA}/{METADATA}. Give the --out of ppo-db record, "
        "which also makes a dataset from a run."
    )
