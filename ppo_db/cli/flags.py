"""Makes a flag of every setting. Values stay text here: the settings' own types check them."""

import argparse
import typing
from typing import Any

from pydantic.fields import FieldInfo

from ppo_db.config.algorithms import ALGORITHMS
from ppo_db.config.bonus_settings import BUILT_IN, LEARNED_REWARDS, settings_class
from ppo_db.config.fields import Settings
from ppo_db.config.imitation_settings import LearnedRewardSettings, PenaltySettings
from ppo_db.config.memory_settings import CountingSettings, EpisodicSettings, Re3Settings
from ppo_db.config.names import OURS, RESERVED_SETTINGS
from ppo_db.config.schema import GROUPS, ORIGINAL_SPELLINGS, AtariSettings, Config
from ppo_db.config.sources import Group, preset_names, validated
from ppo_db.config.stateless_settings import DistillationSettings, DynamicBottleneckSettings


class _Repeatable(argparse.Action):
    """One value stays as it is, since a plug-in may have a setting of this name. More become a list."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        if earlier is not None:
            value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
        setattr(namespace, self.dest, value)


def _shown(default: Any) -> str:
    if isinstance(default, list | tuple):
        return ",".join(map(str, default))
    return "1" if default is True else str(default)


def _help(name: str, field: FieldInfo, default: Any) -> str:
    text = " ".join((field.description or "").split())
    if name == "preset":
        text += f" One of {', '.join(preset_names())}."
    if name == "bonus":
        text += f" Those are {', '.join(BUILT_IN)}; and with --demos, {', '.join(LEARNED_REWARDS)}."
    if name == "algo":
        text += f" One of {', '.join(ALGORITHMS)}."
    if default is not False and default not in (None, "", (), [], {}):
        text += f" [{_shown(default)}]"
    return text.replace("%", "%%")


def _add_flag(
    group: argparse._ActionsContainer, name: str, field: FieldInfo, default: Any, may_be_a_plug_ins: bool = False
) -> None:
    shown = [f"--{name}", *(f"--{old}" for old, new in ORIGINAL_SPELLINGS.items() if new == name)]
    shape: dict[str, Any] = {"metavar": {int: "N", float: "X"}.get(field.annotation, "VALUE")}  # type: ignore[arg-type]
    if field.annotation is bool:
        shape = {"metavar": "0|1", "nargs": "?", "const": True}
    elif typing.get_origin(field.annotation) is typing.Literal:
        shape = {"metavar": "|".join(typing.get_args(field.annotation))}
    if name not in RESERVED_SETTINGS and may_be_a_plug_ins:
        shape |= {"nargs": "?", "const": True}  # A plug-in may have a switch of this name.
    if name.removeprefix(OURS) == "wrapper":
        shape["action"] = _Repeatable
    group.add_argument(*shown, dest=name, default=argparse.SUPPRESS, help=_help(name, field, default), **shape)
    if "_" in name:
        hyphenated = f"--{name.replace('_', '-')}"
        group.add_argument(hyphenated, dest=name, default=argparse.SUPPRESS, help=argparse.SUPPRESS, **shape)


def _default(field: FieldInfo) -> Any:
    return None if field.is_required() else field.get_default(call_default_factory=True)


def add_flags(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    for name, field in settings.model_fields.items():
        _add_flag(parser, name, field, _default(field))


def given_flags(arguments: argparse.Namespace, settings: type[Group]) -> Group:
    return validated(
        settings, {name: value for name, value in vars(arguments).items() if name in settings.model_fields}
    )


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    added: set[str] = set()
    groups: list[type[Settings]] = list(GROUPS)
    for algorithm in ALGORITHMS.values():
        # Bases first, so that a flag stands under the title of all the algorithms that share it.
        groups += [base for base in reversed(algorithm.settings.__mro__) if issubclass(base, Settings)]
    groups += [
        DynamicBottleneckSettings,
        DistillationSettings,
        EpisodicSettings,
        CountingSettings,
        Re3Settings,
    ]  # Shared flags, under their own titles.
    groups += [built_in.settings for built_in in BUILT_IN.values()]
    groups += [LearnedRewardSettings, PenaltySettings, *(reward.settings for reward in LEARNED_REWARDS.values())]
    for settings in dict.fromkeys(groups):
        group = parser.add_argument_group(settings.__doc__)
        for name, field in settings.model_fields.items():
            if name not in added:
                _add_flag(group, name, field, _default(field), may_be_a_plug_ins=True)
                added.add(name)


def add_flags_of_run(parser: argparse.ArgumentParser, config: Config) -> None:
    """For help: only the flags that apply to this run, with the values that it would have."""
    values, of_bonus = config.flat(), settings_class(config.bonus)
    groups = [group for group in GROUPS if group is not AtariSettings or config.env_kind == "atari"]
    for settings in (*groups, config.algorithm.settings):
        group = parser.add_argument_group(settings.__doc__ if settings in groups else f"Algorithm {config.algo}")
        for name, field in settings.model_fields.items():
            spelling = OURS + name if name in of_bonus.model_fields else name
            if name not in config.algorithm.lacks:
                _add_flag(group, spelling, field, values.get(spelling))
    group = parser.add_argument_group(f"Bonus {config.bonus}".replace("%", "%%"))
    for name, field in of_bonus.model_fields.items():
        _add_flag(group, name, field, values.get(name))


def add_unknown_flags(parser: argparse.ArgumentParser, leftovers: list[str]) -> None:
    """Passes them on as settings: they are a plug-in's, or else `configure` suggests a spelling."""
    for flag in {word.partition("=")[0] for word in leftovers if word.startswith("--") and word.strip("-=")}:
        action: Any = _Repeatable if flag == f"--{OURS}wrapper" else "store"
        parser.add_argument(flag, action=action, nargs="?", const=True, default=argparse.SUPPRESS)
