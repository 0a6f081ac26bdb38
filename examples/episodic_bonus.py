"""A bonus with memory: 1 for a place that is new in this episode, divided by √(its visits in the whole run).

ppo-db train --env ppo-db/Maze-v0 --bonus examples.episodic_bonus:NewPlaces --num_timesteps 5e4
"""

import collections
from typing import Any

import numpy as np

import ppo_db


class NewPlaces(ppo_db.MemoryBonus):
    info_keys = ("position",)

    def score_play(self, play: Any) -> np.ndarray:
        bonus = np.zeros(play.shape)
        visits = play.lifelong.setdefault("visits", collections.Counter())
        for stretch in play.stretches:
            seen = stretch.memory.setdefault("seen", set())  # Empty again in every episode.
            for time in range(stretch.times.start, stretch.times.stop):
                place = tuple(play.infos["position"][stretch.env, time].tolist())
                visits[place] += 1
                if place not in seen:
                    seen.add(place)
                    bonus[stretch.env, time] = visits[place] ** -0.5
        return bonus
