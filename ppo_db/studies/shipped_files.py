"""The study files that come with ppo-db. Light enough for `sweep --help` to list them."""

from importlib import resources
from pathlib import Path

_FOLDER = resources.files("ppo_db.studies") / "shipped"


def shipped_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir() if file.name.endswith(".toml"))


def shipped_path(name: str) -> Path:
    return Path(str(_FOLDER / f"{name}.toml"))
