"""Makes command-line flags from settings classes. Values stay text here, since the settings' own types check them."""

import argparse
import typing
from typing import Any

from pydantic.fields import FieldInfo

from ppo_db.config.fields import Group, Settings, validated
from ppo_db.config.run_config import SETTING_NAMES, Config
from ppo_db.config.sources import ORIGINAL_SPELLINGS


def add_flag(group: argparse._ActionsContainer, name: str, field: FieldInfo, default: Any, more: str = "") -> None:
    """Adds `--name`. Its help is the field's docstring, then the text `more`, then the `default` in brackets."""
    shape: dict[str, Any] = {"metavar": {int: "N", float: "X"}.get(field.annotation, "VALUE")}  # type: ignore[arg-type]
    if field.annotation is bool:
        shape = {"metavar": "0|1", "nargs": "?", "const": True}
    elif typing.get_origin(field.annotation) is typing.Literal:
        shape = {"metavar": "|".join(typing.get_args(field.annotation))}
    shape |= {"dest": name, "default": argparse.SUPPRESS, "action": "append" if name == "wrapper" else "store"}
    spellings = [name, *(theirs for theirs, ours in ORIGINAL_SPELLINGS.items() if ours == name)]
    text = " ".join(filter(None, [field.description, more, _in_brackets(default)]))
    group.add_argument(*(f"--{spelling}" for spelling in spellings), help=text.replace("%", "%%"), **shape)
    if "_" in name:
        group.add_argument(f"--{name.replace('_', '-')}", help=argparse.SUPPRESS, **shape)


def default_of(field: FieldInfo) -> Any:
    return None if field.is_required() else field.get_default(call_default_factory=True)


def add_flags(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    for name, field in settings.model_fields.items():
        add_flag(parser, name, field, default_of(field))


def given_flags(arguments: argparse.Namespace, settings: type[Group]) -> Group:
    given = {name: value for name, value in vars(arguments).items() if name in settings.model_fields}
    return validated(settings, given)


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the fields of `Config`. The settings of an algorithm or a bonus arrive through `add_unknown_flags`."""
    for name in SETTING_NAMES:
        add_flag(parser, name, Config.model_fields[name], None)


def add_unknown_flags(parser: argparse.ArgumentParser, leftovers: list[str]) -> None:
    """Passes unknown flags on as settings. `configure` finds out whose they are, or suggests another spelling."""
    for flag in {word.partition("=")[0] for word in leftovers if word.startswith("--") and word.strip("-=")}:
        parser.add_argument(flag, nargs="?", const=True, default=argparse.SUPPRESS)


def _in_brackets(default: Any) -> str:
    if default is False or default in (None, "", (), [], {}):
        return ""
    if isinstance(default, list | tuple):
        return f"[{','.join(map(str, default))}]"
    return f"[{1 if default is True else default}]"
