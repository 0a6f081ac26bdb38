"""Takes out of a run's settings what tells of the machine that it ran on."""

import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ppo_db.config.run_config import Config

_PRIVATE = ("init_from", "comments", "exp_name", "trust", "device", "callback", "track")
_QUOTED_PATH = re.compile(r"""(?<=['"])~?/[^'"]+/[^'"]*(?=['"])""")
"""A wrapper, and the name of an env from a Python function, quote their arguments."""


class Public(NamedTuple):
    config: Config
    shortened: list[str]  # The settings in which a path was cut down to its last part


def made_public(config: Config) -> Public:
    blank = config.model_copy(update={name: Config.model_fields[name].default for name in _PRIVATE})
    public = blank.model_copy(update=_without_paths(dict(blank)))
    before, after = blank.flat(), public.flat()
    return Public(public, [name for name in after if after[name] != before[name]])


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
