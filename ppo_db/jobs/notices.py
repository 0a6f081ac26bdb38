"""The warnings that a run prints when it starts, wherever it behaves differently than its user may expect."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ppo_db.config.defaults import Choices, layers
from ppo_db.config.plug_ins import is_plug_in
from ppo_db.config.run_config import BONUS_PREFIX, Config, setting_names
from ppo_db.config.sources import read_toml
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.gymnasium.spaces import SMALLEST_IMAGE
from ppo_db_envs.probe import differing_missions, find_mask, is_repeatable
from ppo_db_envs.spec import EnvSpec, ObservationSpec

_LARGE_ARRAY = 1000
_STEPS_PLAYED_TWICE = 100


def notices(config: Config, spec: EnvSpec, factory: EnvFactory, choices: Choices, file: str | Path | None) -> list[str]:
    """The warnings for a run with these `choices`. `file` is the user's config file, if there is one."""
    typed = choices.file | choices.flags
    found = [*_idle_settings(config, spec, choices), *_shared_names(config, typed)]
    if file and not read_toml(file):
        found.append(f"{file} holds no settings, so it changes nothing. Is it the right file, and saved?")
    if config.env_kind != "atari" and (missions := differing_missions(factory)):
        found.append(
            f"the mission is dropped, though it differs between episodes: {missions[0]!r}, {missions[1]!r}. If the "
            "agent needs it, wrap the env so that it gives the mission as numbers, "
            "as --wrapper minigrid.wrappers:DictObservationSpaceWrapper does."
        )
    if config.env_kind != "atari" or config.wrapper:
        if config.action_mask == "none" and "action_mask" not in config.chosen and find_mask(factory) != "none":
            found.append(
                f"{config.env} has an action mask, but these weights were trained without it, so the agent may take "
                "illegal actions. To mask them, train a new run, without --init-from."
            )
        with contextlib.suppress(Exception):  # Training reports an env that fails, and says where.
            if not is_repeatable(factory, min(config.scaling_steps, _STEPS_PLAYED_TWICE)):
                found.append(
                    f"{config.env} plays differently with the same seed and actions, so this run cannot be repeated or "
                    "resumed exactly. Let the env draw from self.np_random, or seed its own generator in reset."
                )
    centre, reach = spec.action.centre_and_reach()
    if not spec.action.scaled and (np.abs(centre) > 2).any() | (reach > 5).any() | (reach < 0.2).any():
        found.append(
            "actions start around 0 with a spread of 1, which does not suit their bounds, so learning may stall. "
            "Train a new run with --scale_actions."
        )
    if config.algorithm.one_step_per_rollout and config.nepochs * config.nminibatches > 1:
        found.append(
            f"{config.algo} takes {config.nepochs * config.nminibatches} unclipped gradient steps on each rollout, "
            "where it is meant to take one. Give --nepochs 1 --nminibatches 1."
        )
    if config.algo_settings.get("learning_starts", 0) >= config.num_timesteps:
        found.append(
            f"the run ends before learning_starts, {config.algo_settings['learning_starts']:,} steps, so it never "
            "trains on its replay. Raise --num_timesteps, or lower --learning_starts."
        )
    return found + [
        f"an array of shape {shape} is flattened into a vector. For convolutions, a new run needs at least "
        f"{SMALLEST_IMAGE} × {SMALLEST_IMAGE} pixels and --find_images, or else --network grid."
        for shape in _large_flattened_shapes(spec.observation)
        if config.network != "grid" and not is_plug_in(config.network)
    ]


def _shared_names(config: Config, typed: dict[str, Any]) -> Iterator[str]:
    for name in sorted(typed.keys() & config.bonus_settings.keys() & set(setting_names(config.algo))):
        if BONUS_PREFIX + name not in typed:
            yield (
                f"both ppo-db and the bonus have a setting {name}, and you have set ppo-db's. The bonus's is "
                f"{config.bonus_settings[name]!r}: set it with --{BONUS_PREFIX}{name}."
            )


def _idle_settings(config: Config, spec: EnvSpec, choices: Choices) -> Iterator[str]:
    """Settings of the algorithm that differ from their defaults, but have no effect beside the other settings."""
    of_algo, without_bonus = config.algo_settings, config.bonus == "none" and "without a --bonus"
    not_recurrent = "burn_in" in of_algo and not config.recurrent and "without --recurrent"
    reasons = {
        "sequence_length": not_recurrent,
        "burn_in": not_recurrent,
        "target_noise_clip": not of_algo.get("target_noise") and "without --target_noise",
        "bonus_batch_size": without_bonus,
        "bonus_every": without_bonus,
        "final_epsilon": of_algo.get("mixed_epsilons") and "on training without --mixed_epsilons 0",
    }
    usual = {name: field.default for name, field in config.algorithm.settings.model_fields.items()}
    for layer in layers(config, spec, choices._replace(file={}, flags={})):
        usual |= layer
    if config.td_weight is None and config.td_decay != Config.model_fields["td_decay"].default:
        yield "td_decay has no effect without --td_weight."
    for name, reason in reasons.items():
        if reason and name in of_algo and of_algo[name] != usual[name]:
            yield f"{name} has no effect {reason}."


def _large_flattened_shapes(observation: ObservationSpec) -> Iterator[tuple[int, ...]]:
    start, image_starts = 0, {picture.start for picture in observation.images_in_vector}
    for part in () if observation.is_image else observation.parts:
        if len(part.shape) > 1 and math.prod(part.shape) >= _LARGE_ARRAY and start not in image_starts:
            yield part.shape
        start += part.width
