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
    """A folder that exists comes first. Any other name is the id of a dataset in Minari's own folder."""
    given = Path(name).expanduser()
    of_minari = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari/datasets")
    if not (os.path.exists(given) or os.path.exists(of_minari / name)):  # noqa: PTH110  (Path's may raise.)
        raise UsageError(
            f"there is no dataset {name}, neither as a folder nor in {of_minari}. "
            "Make one with ppo-db record, or fetch one with minari download."
        )
    root = given if os.path.exists(given) else of_minari / name  # noqa: PTH110
    for folder in (root / DATA, root):
        if os.path.isfile(folder / METADATA):  # noqa: PTH113
            return folder
    raise UsageError(
        f"{root} is not a Minari dataset: it has no {DATA}/{METADATA}. Give the --out of ppo-db record, "
        "which also makes a dataset from a run."
    )
