"""Makes a flag of every setting. Values stay text here: the settings' own types check them."""

import argparse
import typing

from pydantic.fields import FieldInfo

from ppo_db.config.algorithms import ALGORITHMS, OnPolicySettings
from ppo_db.config.bonus_settings import BUILT_IN
from ppo_db.config.fields import Settings
from ppo_db.config.memory_settings import CountingSettings, EpisodicSettings, Re3Settings
from ppo_db.config.names import RESERVED_SETTINGS
from ppo_db.config.schema import GROUPS, ORIGINAL_SPELLINGS
from ppo_db.config.sources import Group, preset_names, validated
from ppo_db.config.stateless_settings import DistillationSettings, DynamicBottleneckSettings


def _help(name: str, field: FieldInfo) -> str:
    text = " ".join((field.description or "").split())
    if name == "preset":
        text += f" One of {', '.join(preset_names())}."
    if name == "bonus":
        text += f" Those are {', '.join(BUILT_IN)}."
    if name == "algo":
        text += f" One of {', '.join(ALGORITHMS)}."
    if field.default_factory is None and field.default not in (None, "", False, ()):
        text += f" [{1 if field.default is True else field.default}]"
    return text.replace("%", "%%")


def _add_flag(group: argparse._ActionsContainer, name: str, field: FieldInfo, may_be_a_plug_ins: bool = False) -> None:
    shown = [f"--{name}", *(f"--{old}" for old, new in ORIGINAL_SPELLINGS.items() if new == name)]
    shape: dict[str, typing.Any] = {"metavar": {int: "N", float: "X"}.get(field.annotation, "VALUE")}  # type: ignore[arg-type]
    if field.annotation is bool:
        shape = {"metavar": "0|1", "nargs": "?", "const": True}
    elif typing.get_origin(field.annotation) is typing.Literal:
        shape = {"metavar": "|".join(typing.get_args(field.annotation))}
    if name not in RESERVED_SETTINGS and may_be_a_plug_ins:
        shape |= {"nargs": "?", "const": True}  # A plug-in may have a switch of this name.
    group.add_argument(*shown, dest=name, default=argparse.SUPPRESS, help=_help(name, field), **shape)
    if "_" in name:
        hyphenated = f"--{name.replace('_', '-')}"
        group.add_argument(hyphenated, dest=name, default=argparse.SUPPRESS, help=argparse.SUPPRESS, **shape)


def add_flags(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    for name, field in settings.model_fields.items():
        _add_flag(parser, name, field)


def given_flags(arguments: argparse.Namespace, settings: type[Group]) -> Group:
    return validated(
        settings, {name: value for name, value in vars(arguments).items() if name in settings.model_fields}
    )


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    added: set[str] = set()
    groups: list[type[Settings]] = [*GROUPS, OnPolicySettings]
    groups += [algorithm.settings for algorithm in ALGORITHMS.values()]
    groups += [
        DynamicBottleneckSettings,
        DistillationSettings,
        EpisodicSettings,
        CountingSettings,
        Re3Settings,
    ]  # Shared flags, under their own titles.
    groups += [built_in.settings for built_in in BUILT_IN.values()]
    for settings in dict.fromkeys(groups):
        group = parser.add_argument_group(settings.__doc__)
        for name, field in settings.model_fields.items():
            if name not in added:
                _add_flag(group, name, field, may_be_a_plug_ins=True)
                added.add(name)


def add_unknown_flags(parser: argparse.ArgumentParser, leftovers: list[str]) -> None:
    """Passes them on as settings: they are a plug-in's, or else `configure` suggests a spelling."""
    for flag in {word.partition("=")[0] for word in leftovers if word.startswith("--") and word.strip("-=")}:
        parser.add_argument(flag, nargs="?", const=True, default=argparse.SUPPRESS)
