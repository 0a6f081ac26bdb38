"""Keeps stored settings from running code that their reader never chose.

Nothing in a folder can show that it is the user's own, since its author may write anything there. So the evidence lies
in the user's home folder: for each run, a list of the code that the user has run with it, and with which arguments.
"""

import contextlib
import hashlib
import json
import os
import re
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium

from ppo_db.config.plug_ins import lies_only_in_current_folder, origin_of, texts_in
from ppo_db.config.run_config import BONUS_PREFIX, DEFAULTS_FOR, Config
from ppo_db.config.sources import read_config_file, read_stored_config, read_unedited_config
from ppo_db.errors import UsageError

_PATHS = ("init_from", "start_from", "route", "demos")
_FREE_TEXT = (*_PATHS, "comments", "exp_name", "info_keys", "coverage_key", "count_key")
_ARGUMENTS_OF = {"env": "env_kwargs", "bonus": "bonus_settings", "network": "network_settings"}
_NAMING_CODE = (*_ARGUMENTS_OF, "env_kwargs", "wrapper", "callback")
_OURS_OR_OUR_LIBRARIES = re.compile(
    r"""(ale_py|minigrid|ppo_db_envs):[\w/.-]+-v\d+                # The envs that these packages register
    | (mpe2|pettingzoo\.[a-z]+)\.\w+_v\d+:parallel_env            # PettingZoo's teams
    | (gymnasium\.wrappers(\.\w+)?|minigrid\.wrappers|ppo_db_envs\.tasks\.\w+|ppo_db\.bonuses(\.\w+)+)
      :[A-Z]\w*(\(.*\))?                                          # Wrappers and bonuses""",
    re.VERBOSE,
)
_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "platlib")]


class _Code(NamedTuple):
    """A `module:name` in a run's settings."""

    setting: str
    text: str
    arguments: Any
    origin: str

    def is_installed(self) -> bool:
        return not Path(self.origin).is_absolute() or any(map(Path(self.origin).resolve().is_relative_to, _INSTALLED))

    def is_registered_env(self) -> bool:
        """Whether it is `module:Id` for an env that this process has registered already."""
        module, _, name = self.text.partition(":")
        return module in sys.modules and name in gymnasium.registry

    def lies_in(self, folder: Path) -> bool:
        file = Path(self.origin)  # It or the folder may be reached through a symbolic link.
        is_inside = any(parent.resolve().is_relative_to(folder.resolve()) for parent in (file, *file.parents))
        return is_inside and not self.is_installed()

    def fingerprints(self) -> set[str]:
        """Hashes it with its file, so that another module of that name fails. An inode outlasts a renamed folder."""
        places: list[Any] = ["installed"]
        if not self.is_installed():
            places = [str(file := Path(self.origin).resolve())]
            with contextlib.suppress(OSError):
                places.append([file.parent.stat().st_dev, file.parent.stat().st_ino, file.name])
        return {_hash([self.setting, self.text, self.arguments, place]) for place in places}


def vet(config: Config, source: str | os.PathLike[str], trust: bool, typed: Mapping[str, Any] = {}) -> None:
    """Raises UsageError if the settings that `source` stores name code that the user has not chosen. It imports none.

    The user chooses code by training with it, by naming it again in the `typed` settings, or with `trust`.
    """
    named = {name: typed[name] for name in _NAMING_CODE if name in typed and not callable(typed[name])}
    named_again = {code[:2] for code in _code_in(Config.from_stored(named))}
    path = Path(source).expanduser()
    folder = path if path.is_dir() else path.parent
    known, is_run_folder = _known(config), (folder / "run.json").exists()
    for code in _code_in(config):
        is_inside = is_run_folder and code.lies_in(folder)  # Whoever sends the folder again may have changed such code.
        if trust or code[:2] in named_again:
            with contextlib.suppress(OSError):
                _remember(config, code)
        elif is_inside or not (code.fingerprints() & known or code.is_registered_env()):
            where = "lies in that folder" if is_inside else "you have not run with it before"
            raise UsageError(
                f"the {code.setting} of {source} names {code.text!r}, code that {where}: {code.origin!r}. "
                "If the run is yours, or you have read the code and its arguments, add --trust (trust=True in Python)."
            )


def vet_config_file(file: str | Path, trust: bool, typed: Mapping[str, Any]) -> None:
    """Vets a config file in a run or an exported folder. Any other file is the user's own, as a script would be."""
    path = Path(file)
    is_beside_its_model = path.name in ("config.toml", "settings.toml") and (path.parent / "model.npz").exists()
    if not (is_beside_its_model or (path.parent / "run.json").exists()):
        return
    values = read_config_file(file)
    of_bonus = {
        name.removeprefix(BONUS_PREFIX): values.pop(name) for name in list(values) if name.startswith(BONUS_PREFIX)
    }
    # A file can spell a setting in several ways, so each way of reading it is vetted.
    readings = [Config.from_stored(values | {"bonus_settings": of_bonus})]
    if stored := read_stored_config(file):
        readings += [stored, read_unedited_config(file), Config.from_stored(stored.earlier_defaults)]
    for reading in readings:
        vet(reading.model_copy(update={"run_id": stored.run_id if stored else ""}), file, trust, typed)


def as_own(config: Config) -> Config:
    """Gives settings that name code a `run_id`, under which `remember` can list that code."""
    is_needed = not config.run_id and any(_code_in(config))
    return config.model_copy(update={"run_id": uuid.uuid4().hex}) if is_needed else config


def remember(config: Config) -> None:
    """Notes that the user has chosen all the code of this run. Raises OSError if the home folder cannot be written."""
    for code in _code_in(config):
        _remember(config, code)


def _code_in(config: Config) -> Iterator[_Code]:
    """Looks at every depth, since an env's arguments may name another env. A text that names no module is no code."""
    stored = config.stored()
    for setting, value in stored.items():
        for text in texts_in(value) if setting not in (*_FREE_TEXT, DEFAULTS_FOR) else ():
            is_ours = _OURS_OR_OUR_LIBRARIES.fullmatch(text) and not lies_only_in_current_folder(text)
            if ":" in text and not is_ours and (origin := origin_of(text)):
                yield _Code(setting, text, stored[_ARGUMENTS_OF.get(setting, setting)], origin)


def _list_of(config: Config) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111  (Path.home may raise.)
    return Path(state, "ppo-db", "trusted", _hash(config.run_id))


def _known(config: Config) -> set[str]:
    with contextlib.suppress(OSError):
        return set(_list_of(config).read_text("ascii", "replace").split())
    return set()


def _remember(config: Config, code: _Code) -> None:
    if new := code.fingerprints() - _known(config):
        _list_of(config).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _list_of(config).open("a") as file:
            file.write("".join(f"{fingerprint}\n" for fingerprint in new))


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
