"""Curiosity-driven PPO with the Dynamic Bottleneck. Public names are imported on first use, so this loads fast."""

import importlib
from typing import Any

from ppo_db.quiet import import_tensorflow
from ppo_db.version import __version__ as __version__

_MODULE_OF = {
    "Agent": "ppo_db.agent",
    "Bonus": "ppo_db.bonuses.base",
    "BonusLoss": "ppo_db.bonuses.base",
    "BonusWrapper": "ppo_db.standalone_bonus.wrapper",
    "CnnPolicy": "ppo_db.models.policies",
    "Config": "ppo_db.config.run_config",
    "DynamicBottleneck": "ppo_db.bonuses.dynamic_bottleneck",
    "LearnedReward": "ppo_db.bonuses.learned.base",
    "MemoryBonus": "ppo_db.bonuses.memory",
    "Module": "ppo_db.models.module",
    "Network": "ppo_db.models.network",
    "PpoOptimizer": "ppo_db.learners.on_policy.optimizer",
    "ReplayOptimizer": "ppo_db.learners.off_policy.optimizer",
    "RewardForwardFilter": "ppo_db_rollouts",
    "Rollout": "ppo_db_rollouts",
    "Settings": "ppo_db.config.fields",
    "ShmemVecEnv": "ppo_db_envs",
    "TrainingFailure": "ppo_db.errors",
    "Update": "ppo_db.jobs.callbacks",
    "UsageError": "ppo_db.errors",
    "check_bonus": "ppo_db.plugin_checks.bonus",
    "check_network": "ppo_db.plugin_checks.network",
    "configure": "ppo_db.config.resolve",
    "evaluate": "ppo_db.evaluation",
    "load_agent": "ppo_db.agent",
    "load_rollouts": "ppo_db.storage.saved_rollouts",
    "load_runs": "ppo_db.analysis.tables.data_frames",
    "load_simulator": "ppo_db.playback.learned_env",
    "make_bonus": "ppo_db.standalone_bonus.making",
    "make_encoder": "ppo_db.models.encoders",
    "make_envs": "ppo_db.vector_envs",
    "train": "ppo_db.jobs.launch",
}
__all__ = list(_MODULE_OF)
_NEED_TENSORFLOW = ("agent", "bonuses", "plugin_checks", "evaluation", "learners", "models", "playback")


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'ppo_db' has no attribute {name!r}")
    if _MODULE_OF[name].removeprefix("ppo_db.").startswith(_NEED_TENSORFLOW):
        import_tensorflow()
    return getattr(importlib.import_module(_MODULE_OF[name]), name)
