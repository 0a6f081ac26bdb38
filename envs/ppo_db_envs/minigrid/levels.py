"""Recognises MiniGrid levels by their ids."""

import gymnasium

TASK_ENTRY_POINT = "ppo_db_envs.tasks.minigrid_tasks:make_minigrid_task"


def is_minigrid(env_id: str) -> bool:
    """Whether the id names a MiniGrid or BabyAI level, or one of our tasks that add noise to such a level."""
    is_our_task = env_id in gymnasium.registry and gymnasium.registry[env_id].entry_point == TASK_ENTRY_POINT
    return is_our_task or env_id.startswith(("MiniGrid-", "BabyAI-"))
