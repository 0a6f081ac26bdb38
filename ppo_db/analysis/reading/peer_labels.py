"""Finds what monitor files do not say of another library's run: its method, seed and settings."""

import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ppo_db.config.fields import Settings, Whole, validated
from ppo_db.config.sources import read_toml
from ppo_db.errors import UsageError

LABEL_FILE = "monitor.toml"

# `ppo-3` and `ppo_seed3`, but neither `ppo2` nor `lr_1e-4`.
_NUMBERED = re.compile(r"(?P<stem>.*?)(?:(?:^|[-_ ])(?:(?:seed|run)[-_= ]?|s)?)(?<![0-9]e-)(?P<seed>[0-9]+)")
# The zoo saves Python objects as YAML, which is unsafe to load. Its plain values are pairs of lines.
_ZOO_PAIR = re.compile(r"^(?:- -|  -) - (\w+)\n    - (.+)$", re.MULTILINE)


class Stated(Settings):
    """What a user says of the run, in monitor.toml."""

    env: str = ""
    method: str = ""
    seed: Whole | None = None
    lengths: Literal["steps", "frames"] | None = None


class Labels(NamedTuple):
    method: str
    seed: int | None
    settings: dict[str, Any]  # Runs that differ in these are not averaged.
    target_steps: float | None = None


def read_stated(folder: Path) -> Stated:
    path = folder / LABEL_FILE
    values = read_toml(path) if path.exists() else {}
    try:
        return validated(Stated, values)
    except UsageError as error:
        raise UsageError(f"{path}: {error} It takes {', '.join(Stated.model_fields)}.") from error


def zoo_arguments(folder: Path) -> Path | None:
    """The RL Baselines3 Zoo keeps them in a subfolder that is named after the env."""
    return min(folder.glob("*/args.yml"), default=None)


def find_labels(folder: Path, env_id: str, stated: Stated) -> Labels:
    arguments = zoo_arguments(folder)
    labels = _from_zoo(arguments) if arguments else _from_name(folder.resolve(), env_id)
    if stated.method:
        labels = labels._replace(method=stated.method, settings={})
    return labels if stated.seed is None else labels._replace(seed=stated.seed)


def _from_zoo(path: Path) -> Labels:
    arguments, settings = _zoo_values(path), _zoo_values(path.with_name("config.yml"))
    usual_steps = settings.pop("n_timesteps", "")
    seed, steps = arguments.get("seed", ""), arguments.get("n_timesteps", "")
    steps = steps if steps.isdecimal() else usual_steps  # The argument is -1 unless it was given.
    return Labels(
        method=f"{arguments.get('algo', 'run')} (zoo)",
        seed=int(seed) if seed.isdecimal() else None,
        settings={f"zoo.{name}": value for name, value in settings.items()},
        target_steps=float(steps) if re.fullmatch(r"[0-9]+(\.0)?", steps) else None,
    )


def _zoo_values(path: Path) -> dict[str, str]:
    try:
        return dict(_ZOO_PAIR.findall(path.read_text("utf-8", errors="replace"))) if path.exists() else {}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check its permissions.") from error


def _from_name(folder: Path, env_id: str) -> Labels:
    """Folders that lie side by side and differ only in a final number are seeds, as baselines' plots have it."""
    numbered = _NUMBERED.fullmatch(folder.name)
    stem, seed = (numbered["stem"], int(numbered["seed"])) if numbered else (folder.name, None)
    if folder.name == env_id:
        stem, seed = env_id, None
    names = (stem, *(parent.name for parent in folder.parents))
    name = next((name for name in names if name not in ("", env_id)), "run")
    return Labels(f"{name} (monitor)", seed, {"folder": str(folder.parent / stem)})
