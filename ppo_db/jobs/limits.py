"""Refuses, before anything slow starts, a run that is past a stated limit or cannot fit in memory or on the disk."""

import itertools
import math
import os
import shutil

from ppo_db.compute.machine import Placement, memory_limit
from ppo_db.config.algorithms.off_policy import OffPolicy
from ppo_db.config.algorithms.replay_sizes import batch_bytes, replay_bytes
from ppo_db.config.bonuses.memory import MemorySettings
from ppo_db.config.bonuses.table import WITHOUT_WEIGHTS, bonus_parts
from ppo_db.config.plug_ins import is_plug_in
from ppo_db.config.run_config import Config
from ppo_db.config.sizes import MOST_EVALUATION_EPISODES
from ppo_db.errors import UsageError
from ppo_db.storage.checkpoints import KEPT, reusable_bytes
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.replay_files import file_bytes
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.vector.expeditions import move_type
from ppo_db_rollouts.search.archive import MOST_TIERS
from ppo_db_rollouts.successes import HORIZON

LIMITS = {
    "envs_per_process": 65_536,
    "workers": 1024,
    "eval_episodes": MOST_EVALUATION_EPISODES,
    "scaling_steps": 10_000_000,
    "warmup_steps": 10_000_000,
    "ensemble_size": 256,
    "key_width": 16_384,
}
MOST_ACTION_OUTPUTS = 1_000_000

# Sizes in bytes, measured on Breakout and rounded down, so that only a run that surely cannot fit is refused.
_LEARNER, _WORKER, _EMULATOR, _OTHER_ENV = 600e6, 40e6, 0.5e6, 10e3
_STEP_WITHOUT_FRAME = 100
_STATE, _USUAL_EPISODE = 2000, 1000  # For a saved state without its observation, and an env that has its own limit
_PER_WEIGHT = 16  # A weight, its gradient and Adam's two moments.
_PER_SAVED_WEIGHT = 12  # A checkpoint has no gradients.
_FIXES = {
    "the replay": "Lower --replay_size, or use an --algo without a replay, such as ppo.",
    "the archive": "Lower --archive_size.",
    "self-imitation": "Lower --imitation_memory or --envs_per_process.",
    "a sample": "Lower --batch_size or --bonus_batch_size.",
    "the bonus's memory": "Lower the bonus's --episodic_memory, --lifelong_memory, --count_capacity or --key_width.",
    "the networks": "Wrap the env so that its observations or actions are smaller, or lower --hidden.",
}


def check_limits(config: Config, spec: EnvSpec, ranks: int) -> None:
    values = config.model_dump() | {"envs_per_process": config.envs_per_rank(ranks)}
    for settings in (values, config.episodic_settings, {} if is_plug_in(config.bonus) else config.bonus_settings):
        for name, most in LIMITS.items():
            if (settings.get(name) or 0) > most:
                raise UsageError(f"{name} cannot be {settings[name]:,}. The limit is {most:,}: lower it.")
    if spec.action.size > MOST_ACTION_OUTPUTS:
        raise UsageError(
            f"the action space of {config.env} has {spec.action.size:,} choices or numbers. The limit is "
            f"{MOST_ACTION_OUTPUTS:,}: wrap the env, for example so that it takes a MultiDiscrete action."
        )


def memory_needs(config: Config, spec: EnvSpec, envs: int, workers: int) -> dict[str, float]:
    """Estimates the bytes that one rank needs, by purpose."""
    frame = math.prod(spec.observation.frame.shape) * spec.observation.dtype.itemsize
    step = frame + _STEP_WITHOUT_FRAME + 4 * spec.action.size  # The noise of every action is drawn ahead.
    per_env = _EMULATOR if config.env_kind == "atari" else _OTHER_ENV
    needs: dict[str, float] = {}
    if memories := [settings for _, settings in bonus_parts(config) if isinstance(settings, MemorySettings)]:
        episodes = MOST_TIERS if config.algorithm.searches else envs
        # A checkpoint makes a second copy.
        needs["the bonus's memory"] = sum(2 * settings.memory_bytes(spec, episodes) for settings in memories)
    if config.algorithm.searches:
        needs["the archive"] = 2 * archive_bytes(config, spec)
    if config.self_imitation:
        needs["self-imitation"] = (config.imitation_memory + envs * HORIZON) * frame
    if isinstance(config.algorithm, OffPolicy):
        needs |= _replay_needs(config, spec, envs)
    return needs | {
        "the rollout": envs * (config.rollout_steps + spec.observation.frame_stack) * step,
        "the envs": workers * _WORKER + envs * (per_env + 2 * frame * spec.observation.frame_stack),
        "the networks": _PER_WEIGHT * _fewest_weights(config, spec),
        "the learner": _LEARNER,
    }


def archive_bytes(config: Config, spec: EnvSpec) -> float:
    """Bounds a search's archive: no observation can be compressed, and every route is as long as a game may be."""
    settings = config.algo_settings
    observation = math.prod(spec.observation.shape) * spec.observation.dtype.itemsize
    moves = (config.max_episode_steps or _USUAL_EPISODE) * 2 / (settings["shortest_move"] + settings["longest_move"])
    return settings["archive_size"] * (observation + _STATE + moves * move_type(spec.action).itemsize)


def _replay_needs(config: Config, spec: EnvSpec, envs: int) -> dict[str, float]:
    bonus_batch = config.algo_settings["bonus_batch_size"] if config.bonus not in WITHOUT_WEIGHTS else 0
    as_floats = 2 * 4 * math.prod(spec.observation.shape) * max(config.algo_settings.get("batch_size", 0), bonus_batch)
    return {"the replay": replay_bytes(config, spec, envs), "a sample": batch_bytes(config, spec) + as_floats}


def _fewest_weights(config: Config, spec: EnvSpec) -> float:
    """Counts the weights of the layers that grow with the spaces: each encoder's widest layer, and the action head."""
    observation = spec.observation
    sides = (
        [observation.shape[:2]] if observation.is_image else [(p.height, p.width) for p in observation.images_in_vector]
    )
    numbers = 0 if observation.is_image else observation.shape[0] - sum(p.size for p in observation.images_in_vector)
    # The convolutions leave 64 features for every 8 × 8 pixels, less a margin of 32.
    encoder = sum((height - 32) * (width - 32) for height, width in sides) * 512 + numbers * 128
    policy = math.prod(observation.shape) * 128 if config.network == "mlp" else encoder
    policy += sum(inputs * outputs for inputs, outputs in itertools.pairwise((64, *config.hidden)))
    return policy + (0 if config.bonus in WITHOUT_WEIGHTS else encoder) + spec.action.size * 64


def check_memory(config: Config, spec: EnvSpec, envs: int, workers: int, placement: Placement) -> None:
    needs = {name: size * placement.local_ranks for name, size in memory_needs(config, spec, envs, workers).items()}
    limit = memory_limit(placement.local_ranks)
    if sum(needs.values()) > limit:
        sizes = ", ".join(f"{size / 1e9:,.1f} GB for {name}" for name, size in needs.items())
        fix = _FIXES.get(max(needs, key=needs.__getitem__), "Lower --envs_per_process or --nsteps_per_seg.")
        if needs["the networks"] > limit:  # Then no smaller rollout helps.
            fix = _FIXES["the networks"]
        steps = "" if config.algorithm.searches else f" × {config.rollout_steps} steps"
        raise UsageError(
            f"{placement.local_ranks} × {envs} envs{steps}, with observations of shape "
            f"{spec.observation.shape}, need more memory than the limit here of {limit / 1e9:.1f} GB: "
            f"{sizes}. {fix}"
        )


def check_bonus_memory(config: Config, spec: EnvSpec, envs: int) -> None:
    """Checks a bonus for another learner, whose envs and rollouts are not ours to count."""
    needs = memory_needs(config, spec, envs, workers=0)
    needs = {name: needs[name] for name in ("the bonus's memory", "the networks") if name in needs}
    if sum(needs.values()) > (limit := memory_limit()):
        sizes = ", ".join(f"{size / 1e9:,.1f} GB for {name}" for name, size in needs.items())
        raise UsageError(
            f"{config.bonus} for {envs:,} envs, with observations of shape {spec.observation.shape}, needs more memory "
            f"than the limit here of {limit / 1e9:.1f} GB: {sizes}. {_FIXES[max(needs, key=needs.__getitem__)]}"
        )


def disk_needs(config: Config, spec: EnvSpec, ranks: int) -> dict[str, float]:
    """Estimates the most bytes that a run's checkpoints take at one time, by purpose.

    That time is the end of a save, when the oldest checkpoint has not yet been removed.
    """
    needs = {"the weights": (KEPT + 1) * _PER_SAVED_WEIGHT * _fewest_weights(config, spec)}
    if size := config.algo_settings.get("replay_size"):
        envs = config.envs_per_rank(ranks)
        one_copy = replay_bytes(config, spec, envs)
        # Checkpoints share the steps that they have in common, but those that come by the clock may have none.
        new_share = min(1.0, (config.checkpoint_every or math.inf) * envs * config.rollout_steps / size)
        whole_run = one_copy * config.num_timesteps / ranks / size
        needs["the replay"] = ranks * min(whole_run, one_copy * (1 + KEPT * new_share) + file_bytes(one_copy))
    return needs


def check_disk(config: Config, spec: EnvSpec, ranks: int, folder: RunFolder, change_ranks: bool) -> None:
    """A change of ranks keeps the run's present checkpoint for good, so that its room is not reused."""
    needs = disk_needs(config, spec, ranks)
    existing = next(path for path in (folder.path, *folder.path.absolute().parents) if os.path.exists(path))  # noqa: PTH110
    room = shutil.disk_usage(existing).free + (0 if change_ranks else reusable_bytes(folder))
    if sum(needs.values()) > room:
        sizes = " and ".join(f"{size / 1e6:,.1f} MB for {name}" for name, size in needs.items())
        fix = " A smaller --replay_size needs less, and so may a small --checkpoint-every." if len(needs) > 1 else ""
        raise UsageError(
            f"the run's checkpoints, of which {KEPT + 1} exist during a save, need {sizes}, but the disk of "
            f"{folder.path} has room for {room / 1e6:,.1f} MB. Free some, or choose another --out.{fix}"
        )
