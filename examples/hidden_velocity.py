"""CartPole with its velocities hidden, so that a policy needs memory.

ppo-db train --env examples.hidden_velocity:HiddenVelocityCartPole-v1 --recurrent
"""

import gymnasium
from gymnasium.wrappers import TransformObservation

POSITIONS = [0, 2]


def make(render_mode: str | None = None) -> gymnasium.Env:
    env = gymnasium.make("CartPole-v1", render_mode=render_mode)
    return TransformObservation(env, lambda seen: seen[POSITIONS], gymnasium.spaces.Box(-4.8, 4.8, (2,)))


gymnasium.register("HiddenVelocityCartPole-v1", make)
