"""Finds the method, seed and settings of another library's run, which its monitor files do not record."""

import re
from pathlib import Path
from typing import Any, Literal

import yaml

from ppo_db.analysis.text import whole_number
from ppo_db.config.fields import Settings, Whole, validated
from ppo_db.config.sources import read_toml
from ppo_db.errors import UsageError

LABEL_FILE = "monitor.toml"

# This finds the seed in `ppo-3` and `ppo_seed3`, and none in `ppo2` or `lr_1e-4`.
_NUMBERED = re.compile(r"(?P<stem>.*?)(?:(?:^|[-_ ])(?:(?:seed|run)[-_= ]?|s)?)(?<![0-9]e-)(?P<seed>[0-9]+)")


class UserLabels(Settings):
    """What a user says about the run in monitor.toml. It overrides what we infer."""

    env: str = ""
    method: str = ""
    seed: Whole | None = None
    lengths: Literal["steps", "frames"] | None = None


class _TextLoader(yaml.BaseLoader):
    """Builds only text, lists and dicts, whatever Python tags a file has. A class or function becomes its name."""


_TextLoader.add_multi_constructor("tag:yaml.org,2002:python/name:", lambda _loader, name, _node: name)


def read_user_labels(folder: Path) -> UserLabels:
    path = folder / LABEL_FILE
    values = read_toml(path) if path.exists() else {}
    try:
        return validated(UserLabels, values)
    except UsageError as error:
        raise UsageError(f"{path}: {error} It takes {', '.join(UserLabels.model_fields)}.") from error


def labels_from_zoo(arguments_file: Path) -> tuple[str, dict[str, Any]]:
    """Returns the method and settings of a run of the RL Baselines3 Zoo, from its args.yml and config.yml."""
    arguments, config = _read_yaml(arguments_file), _read_yaml(arguments_file.with_name("config.yml"))
    default_steps = whole_number(config.pop("n_timesteps", None))
    settings = {
        "seed": whole_number(arguments.get("seed")),
        "num_timesteps": whole_number(arguments.get("n_timesteps")) or default_steps,  # It is -1 unless it was given.
        **{f"zoo.{name}": str(value) for name, value in config.items()},
    }
    return f"{arguments.get('algo', 'run')} (zoo)", settings


def labels_from_folder(folder: Path, env_id: str) -> tuple[str, dict[str, Any]]:
    """Returns a method and settings by which sibling folders that differ only in a final number are seeds."""
    numbered = _NUMBERED.fullmatch(folder.name) if folder.name != env_id else None
    stem, seed = (numbered["stem"], int(numbered["seed"])) if numbered else (folder.name, None)
    names = (stem, *(parent.name for parent in folder.parents))
    name = next((name for name in names if name not in ("", env_id)), "run")
    return f"{name} (monitor)", {"seed": seed, "folder": str(folder.parent / stem)}


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_text("utf-8", errors="replace"), _TextLoader) or {}
        return dict(content[0] if isinstance(content, list) else content)  # An OrderedDict is saved as [[pair, ...]].
    except FileNotFoundError:
        return {}
    except (OSError, yaml.YAMLError, ValueError, TypeError) as error:
        raise UsageError(f"cannot read {path} ({' '.join(str(error).split())}). Restore it, or delete it.") from error
