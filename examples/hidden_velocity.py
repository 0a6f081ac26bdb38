"""CartPole with its velocities hidden, so that a policy needs memory.

ppo-db train --env examples.hidden_velocity:HiddenVelocityCartPole-v1 --recurrent
"""

from typing import Any

import gymnasium
from gymnasium.wrappers import TransformObservation

POSITIONS = [0, 2]


def make(**options: Any) -> gymnasium.Env:
    env = gymnasium.make("CartPole-v1", **options)
    return TransformObservation(env, lambda seen: seen[POSITIONS], gymnasium.spaces.Box(-4.8, 4.8, (2,)))


gymnasium.register("HiddenVelocityCartPole-v1", make)
