"""The flags that `ppo-db train --help` and `--help-all` list."""

import argparse
from collections.abc import Collection, Mapping

from ppo_db.cli.flags import add_flag, default_of
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.bonuses.learned import LearnedRewardSettings, PenaltySettings
from ppo_db.config.bonuses.memory import CountingSettings, EpisodicSettings, Re3Settings
from ppo_db.config.bonuses.stateless import DistillationSettings, DynamicBottleneckSettings
from ppo_db.config.bonuses.table import BUILT_IN, LEARNED_REWARDS, settings_class
from ppo_db.config.fields import Settings
from ppo_db.config.run_config import BONUS_PREFIX, Config, setting_names
from ppo_db.config.schema import GROUPS, AtariSettings
from ppo_db.config.sources import preset_names

MOST_USED = {
    "What to train": ("env", "preset", "bonus", "algo", "route", "seed", "num_timesteps", "max_time"),
    "Atari": ("protocol", "box_noise", "pixel_noise"),
    "Learning": ("int_coeff", "ext_coeff", "lr", "envs_per_process", "total_envs", "eval_every"),
}
"""With --out, --resume and --config, these are the twenty flags that most runs need."""
_CHOICES = {
    "preset": f"The presets are {', '.join(preset_names())}.",
    "bonus": f"Built in are {', '.join(BUILT_IN)} and, with --demos, {', '.join(LEARNED_REWARDS)}.",
    "algo": f"The algorithms are {', '.join(ALGORITHMS)}.",
}


def add_most_used(
    parser: argparse.ArgumentParser, config: Config | None, groups: Mapping[str, Collection[str]] = MOST_USED
) -> None:
    """Lists the twenty flags. For a run's `config`, it adds those of the algorithm or bonus that the user named."""
    for title, names in groups.items():
        _add_group(parser, title, Config, names, config)
    if config and "algo" in config.chosen:
        _add_algorithm(parser, config)
    if config and "bonus" in config.chosen:
        _add_bonus(parser, config)


def add_all(parser: argparse.ArgumentParser, config: Config | None) -> None:
    """Lists every flag or, for a run's `config`, every flag of that run."""
    listed: set[str] = set()
    for group in GROUPS if config else dict.fromkeys([*GROUPS, *_groups_of_algorithms_and_bonuses()]):
        _add_group(parser, group.__doc__, group, [name for name in group.model_fields if name not in listed], config)
        listed |= group.model_fields.keys()
    if config:
        _add_algorithm(parser, config)
        _add_bonus(parser, config)


def _groups_of_algorithms_and_bonuses() -> list[type[Settings]]:
    """Shared groups come first, so that each flag stands under a title that names all who have it."""
    groups: list[type[Settings]] = []
    for algorithm in ALGORITHMS.values():
        groups += [base for base in reversed(algorithm.settings.__mro__) if issubclass(base, Settings)]
    groups += [DynamicBottleneckSettings, DistillationSettings, EpisodicSettings, CountingSettings, Re3Settings]
    groups += [bonus.settings for bonus in BUILT_IN.values()]
    groups += [LearnedRewardSettings, PenaltySettings]
    return groups + [reward.settings for reward in LEARNED_REWARDS.values()]


def _add_group(
    parser: argparse.ArgumentParser,
    title: str | None,
    settings: type[Settings],
    names: Collection[str],
    config: Config | None,
) -> None:
    group, values = parser.add_argument_group(title), config.flat() if config else None
    for name in names:
        field = settings.model_fields[name]
        if config is None or _has(config, name):
            add_flag(group, name, field, values.get(name) if values else default_of(field), _CHOICES.get(name, ""))


def _has(config: Config, name: str) -> bool:
    return name in setting_names(config.algo) and (config.env_kind == "atari" or name not in AtariSettings.model_fields)


def _add_algorithm(parser: argparse.ArgumentParser, config: Config) -> None:
    settings = config.algorithm.settings
    _add_group(parser, f"Algorithm {config.algo}", settings, settings.model_fields, config)


def _add_bonus(parser: argparse.ArgumentParser, config: Config) -> None:
    group = parser.add_argument_group(f"Bonus {config.bonus}".replace("%", "%%"))
    taken = {*setting_names(config.algo), "out", "resume", "config", "quiet", "help"}
    for name, field in settings_class(config.bonus).model_fields.items():
        add_flag(group, BONUS_PREFIX + name if name in taken else name, field, config.bonus_settings[name])
