"""Removes secrets, paths and other details of the user's machine from the settings of a run that is to be shared."""

import re
from pathlib import PurePosixPath
from typing import Any

from ppo_db.config.aids import aids_of
from ppo_db.config.redaction import redacted
from ppo_db.config.run_config import Config

_OF_A_ROUTE = ("route", "curriculum", "cloning_steps")
_PRIVATE = (
    *_OF_A_ROUTE,
    "init_from",
    "start_from",
    "comments",
    "exp_name",
    "trust",
    "device",
    "callback",
    "track",
    "run_id",
)
_QUOTED_PATH = re.compile(r"""(?<=['"])~?/[^'"]+/[^'"]*(?=['"])""")
"""Finds a path among the arguments of a wrapper or env that is stored as text, such as `Mine(file='/a/b')`."""


def public_config(config: Config) -> Config:
    """Returns the config with its private settings at their defaults, secrets withheld and paths shortened."""
    defaults = {name: Config.model_fields[name].default for name in _PRIVATE}
    aids = {"inherited_aids": tuple(aids_of(config))}  # They followed from some of the private settings.
    return config.model_copy(update=_without_paths(dict(redacted(config))) | defaults | aids)


def settings_with_paths(config: Config) -> list[str]:
    """Names the settings in which `public_config` shortens a path."""
    settings = redacted(config).flat()
    return [name for name, value in settings.items() if name not in _PRIVATE and _without_paths(value) != value]


def settings_with_secrets(config: Config) -> list[str]:
    """Names the settings in which `public_config` withholds an address or a secret."""
    public = redacted(config).flat()
    return [name for name, value in config.flat().items() if name not in _PRIVATE and repr(public[name]) != repr(value)]


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_paths(child) for name, child in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_without_paths, value))
    if not isinstance(value, str):
        return value
    path = PurePosixPath(value.removeprefix("file://"))
    if str(path).startswith(("/", "~/")) and path.parent.name:
        return path.name
    return _QUOTED_PATH.sub(lambda found: PurePosixPath(found[0]).name, value)
