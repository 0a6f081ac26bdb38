"""Plays the env at random before training, to find missing `info` keys and counts of values that never repeat."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ppo_db.compute.machine import memory_limit
from ppo_db.config.bonuses.memory import CountingSettings, PureCountSettings
from ppo_db.config.bonuses.table import bonus_parts
from ppo_db.config.environment import plays_bare_games
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError, suggest
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.atari.rooms import has_rooms
from ppo_db_envs.gymnasium.masks import WITHOUT_MASK
from ppo_db_envs.infos import as_numbers, is_label
from ppo_db_envs.probe import info_examples, is_continuous, is_noisy
from ppo_db_envs.restoring import why_not_restorable

MOST_INFO_NUMBERS = 64


def probe_env(config: Config, factory: EnvFactory, observation_size: int, *, resumes: bool = False) -> list[str]:
    """Raises UsageError for what would make the run meaningless, and returns warnings about lesser problems."""
    counting = [(name, settings) for name, settings in bonus_parts(config) if isinstance(settings, CountingSettings)]
    cells = config.algo_settings.get("cells", "")
    keys = {*config.watched_info_keys, *(settings.count_key for _, settings in counting), cells} - {""}
    try:
        if config.action_mask != "none":
            _require_masks(config, factory)
        if config.algorithm.searches:
            _require_restorable(config, factory)
        examples = require_info_keys(config, factory, keys)
        if cells:
            _check_cells(config, factory, np.size(examples[cells]))
        for key in config.logged_info_keys:
            if is_label(examples[key]):
                kind = "text" if isinstance(examples[key], str | bytes) else "a label or a very large whole number"
                raise UsageError(f"the info value {key!r} is {kind}, which has no mean. Take it out of --info-keys.")
        if config.coverage_key and is_continuous(factory, config.coverage_key):
            raise UsageError(
                f"the info value {config.coverage_key!r} is continuous, so every step would add to the coverage. "
                "Let the env round it to a cell, or choose another --coverage-key."
            )
        for _, settings in counting:
            _check_widths(settings, np.size(examples[settings.count_key]) if settings.count_key else observation_size)
        return [warning for part in counting for warning in _check_counts(config, factory, *part, resumes)]
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{config.env} failed in random play: {type(error).__name__}: {error}.") from error


def _require_restorable(config: Config, factory: EnvFactory) -> None:
    memory = memory_limit() / 2  # A checkpoint makes a second copy of the archive.
    if cause := why_not_restorable(factory, config.algo_settings["archive_size"], memory):
        raise UsageError(f"a search must restore saved states of {config.env}, but {cause}.")


def _require_masks(config: Config, factory: EnvFactory) -> None:
    try:
        info_examples(factory, ())  # Plays a reset and one step.
    except ValueError as error:
        raise UsageError(
            f"{config.env} failed in random play: {error}. It must give a mask at every reset and step, and no wrapper "
            f"may drop that. Or {WITHOUT_MASK}."
        ) from error


def require_info_keys(config: Config, factory: EnvFactory, keys: Collection[str]) -> dict[str, Any]:
    """Raises UsageError unless the env's `info` has each key, and returns an example value of each."""
    examples = info_examples(factory, keys) if keys else {}
    for key in sorted(keys):
        if key not in examples:
            known = list(map(str, examples))
            hint = suggest(key, known) if known else "It has no keys at all."
            raise UsageError(
                f"{config.env} has no {key!r} in the info of its steps. {hint} "
                "A key must come with every step, or with each episode's last."
            )
        try:
            fits = as_numbers(examples[key]).size <= MOST_INFO_NUMBERS
        except (TypeError, ValueError):
            fits = False
        if not fits:
            raise UsageError(
                f"the info value {key!r} is neither text nor at most {MOST_INFO_NUMBERS} numbers. "
                "Wrap the env so that it is, or choose another key."
            )
    return examples


def _check_cells(config: Config, factory: EnvFactory, elements: int) -> None:
    key, sizes = config.algo_settings["cells"], config.algo_settings["cell_size"]
    if len(sizes) not in (0, 1, elements):
        raise UsageError(f"cell_size has {len(sizes)} numbers. Give one, or one for each of {elements} elements.")
    if sizes and sizes[-1] != 1 and key == "position" and has_rooms(config.env):
        side = f"{sizes[0]:g}"
        raise UsageError(f"a position is (x, y, room), so this cell_size would merge rooms. Give {side},{side},1.")
    if not sizes and is_continuous(factory, key):
        raise UsageError(f"the info value {key!r} is continuous, so no cell would be visited twice. Give --cell_size.")


def _check_widths(settings: CountingSettings, elements: int) -> None:
    if len(settings.count_width) not in (0, 1, elements):
        raise UsageError(
            f"count_width has {len(settings.count_width)} numbers. Give one, or one for each of {elements} elements."
        )


def _check_counts(
    config: Config, factory: EnvFactory, name: str, settings: CountingSettings, resumes: bool
) -> list[str]:
    if settings.count_width:
        return []
    flaw = "continuous" if is_continuous(factory, settings.count_key) else "noisy"
    # Solaris's sky would pass for noise, but a bare game has none unless we add it.
    is_clean_game = plays_bare_games(config) and not (config.box_noise or config.pixel_noise)
    if flaw == "noisy" and (is_clean_game or not is_noisy(factory, settings.count_key)):
        return []
    counted = f"info value {settings.count_key!r}" if settings.count_key else "observation"
    cause = f"{name} counts exact repeats, but the {counted} of {config.env} is {flaw} and never repeats."
    if name == config.bonus:
        fix = "Give --count_width to round it to cells, or --count_key to count an info value"
    else:
        fix = """Give --episodic_settings '{"count_width": 0.1}' to round it to cells"""
    if isinstance(settings, PureCountSettings):
        if resumes:  # A run that has begun cannot change what it counts.
            return [cause]
        raise UsageError(f"{cause} {fix}, or use db-episodic or e3b.")
    return [f"{cause} Its episodic count is thus always 1. {fix}."]
