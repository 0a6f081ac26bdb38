"""Estimates the size of a study's finished runs, without building their networks."""

from collections.abc import Hashable, Iterable

from ppo_db.config.environment import env_spec, plays_bare_games
from ppo_db.config.run_config import Config
from ppo_db.jobs.limits import disk_needs
from ppo_db.storage.checkpoints import KEPT
from ppo_db_envs.spec import EnvSpec

# The MB of a run's model and two checkpoints, measured on Alien. On MiniGrid's vectors, bonuses take a 25th of that.
_POLICY_ON_IMAGES, _POLICY_ON_VECTORS, _IMAGES_TO_VECTORS = 63, 0.8, 25
_BONUS_ON_IMAGES = {"db": 115, "db-episodic": 115, "icm": 138, "random-features": 96, "disagreement": 401}
_BONUS_ON_IMAGES |= {"rnd": 82, "noveld": 82, "ngu": 88, "none": 0, "count": 0, "episodic-count": 0}
_BONUS_ON_IMAGES |= {"sprite-count": 23, "db-local": 1}
_OTHER_BONUS_ON_IMAGES = 16
_SHARE_WITHOUT_ADAM = 3 / 7
_LOG_BYTES_PER_UPDATE, _LOG_BYTES_PER_STEP = 1500, 0.1
# A search's archive, measured on Montezuma's Revenge and in a maze.
_STATE_WITH_IMAGES, _STATE_WITH_VECTORS, _STEPS_PER_ATARI_STATE = 8000, 1000, 140


def run_bytes(config: Config, spec: EnvSpec, steps: int) -> float:
    bonus: float = _BONUS_ON_IMAGES.get(config.bonus, _OTHER_BONUS_ON_IMAGES)
    on_images = spec.observation.has_images
    policy, bonus = (_POLICY_ON_IMAGES, bonus) if on_images else (_POLICY_ON_VECTORS, bonus / _IMAGES_TO_VECTORS)
    if config.algorithm.searches:
        return 1e6 * bonus + _search_bytes(config, on_images, steps)
    weights = 1e6 * (policy + bonus) * (1 if config.algorithm.learns else _SHARE_WITHOUT_ADAM)
    updates = steps / (config.envs_per_rank(1) * config.rollout_steps)
    logs = updates * _LOG_BYTES_PER_UPDATE + steps * _LOG_BYTES_PER_STEP
    return weights + logs + disk_needs(config, spec, ranks=1).get("the replay", 0)


def _search_bytes(config: Config, on_images: bool, steps: int) -> float:
    """Each checkpoint holds the whole archive."""
    settings = config.algo_settings
    states = min(settings["archive_size"], steps / (_STEPS_PER_ATARI_STATE if config.env_kind == "atari" else 1))
    archive = states * (_STATE_WITH_IMAGES if on_images else _STATE_WITH_VECTORS)
    return KEPT * archive + steps / settings["update_steps"] * _LOG_BYTES_PER_UPDATE


def study_bytes(runs: Iterable[tuple[Config, int]]) -> float:
    """Takes each run's config and steps."""
    specs: dict[Hashable, EnvSpec] = {}
    total = 0.0
    for config, steps in runs:
        # All games have frames of one size, so a single ROM is loaded.
        env = "a game" if plays_bare_games(config) else repr((config.env, config.env_kwargs, config.wrapper))
        if env not in specs:
            specs[env] = env_spec(config)
        total += run_bytes(config, specs[env], steps)
    return total
