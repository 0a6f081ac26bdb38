"""Small exploration tasks. Importing this registers them with Gymnasium, in the namespace `ppo-db`."""

from typing import Any

import gymnasium

from ppo_db_envs.minigrid.levels import TASK_ENTRY_POINT as _MINIGRID

_MAZE = "ppo_db_envs.tasks.maze:Maze"
_DEEP_SEA = "ppo_db_envs.tasks.deep_sea:DeepSea"

# minigrid has no id for seven small rooms.
_SEVEN_ROOMS = {"level": "MiniGrid-MultiRoom-N6-v0", "minNumRooms": 7, "maxNumRooms": 7, "maxRoomSize": 4}

TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "ppo-db/Maze-v0": (_MAZE, {}),
    "ppo-db/Maze-TV-v0": (_MAZE, {"noise": "tv"}),
    "ppo-db/Maze-Noise-v0": (_MAZE, {"noise": "constant"}),
    "ppo-db/DeepSea-v0": (_DEEP_SEA, {}),
    "ppo-db/Catch-v0": ("ppo_db_envs.tasks.catch:Catch", {}),
    "ppo-db/MultiRoom-N7-S4-v0": (_MINIGRID, _SEVEN_ROOMS),
    "ppo-db/MultiRoom-N7-S4-TV-v0": (_MINIGRID, _SEVEN_ROOMS | {"tv": True}),
    "ppo-db/DoorKey-8x8-Noise-v0": (_MINIGRID, {"level": "MiniGrid-DoorKey-8x8-v0", "noise_std": 0.1}),
}
"""Each id's entry point and keyword arguments."""

for _env_id, (_entry_point, _keywords) in TASKS.items():
    gymnasium.register(_env_id, _entry_point, kwargs=_keywords)
gymnasium.register("ppo-db/CartPole-Fixed-v0", "ppo_db_envs.tasks.fixed_cartpole:FixedCartPole", max_episode_steps=500)
