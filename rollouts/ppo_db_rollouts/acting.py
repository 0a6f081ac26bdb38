"""The loop in which an actor plays. Collecting, evaluating and recording all use it, each with its own callbacks."""

from collections.abc import Callable

import numpy as np

from ppo_db_envs.vector.base import VecEnv
from ppo_db_envs.vector.buffers import Step
from ppo_db_rollouts.actor import Actor, Decision


class ActingLoop:
    """Lets an actor play a vector env, and carries its memory through each episode."""

    def __init__(self, envs: VecEnv, actor: Actor) -> None:
        self.envs = envs
        self.actor = actor
        self.starts = np.ones(envs.num_envs, bool)
        """True where an env shows the first observation of an episode."""
        self.memory = np.zeros((envs.num_envs, actor.memory_width), np.float32)

    def play(
        self,
        noise: np.ndarray,
        before_step: Callable[[int, slice, Decision], None] = lambda time, rows, decision: None,
        after_step: Callable[[int, slice, Step], None] = lambda time, rows, step: None,
    ) -> None:
        """Steps every env once for each row of `noise` [T, envs, ...].

        The envs step in groups, called lumps. The callbacks are called for each lump, with the time and the lump's
        rows. In `before_step`, `envs.observations`, `starts` and `memory` are still as the actor saw them. In
        `after_step`, `memory` is the actor's new one, even where the episode has just ended.
        """
        steps = len(noise)
        for time in range(steps + 1):
            # While the actor serves one lump, the others are still stepping.
            for lump, rows in enumerate(self.envs.lumps):
                if time > 0:
                    step = self.envs.wait(lump)
                    after_step(time - 1, rows, step)
                    self.starts[rows] = step.terminated | step.truncated
                    self.memory[rows][self.starts[rows]] = 0.0
                if time < steps:
                    decision = self.decide(rows, noise[time])
                    before_step(time, rows, decision)
                    self.envs.send(decision.actions, lump)
                    self.memory[rows] = decision.memory

    def decide(self, rows: slice, noise: np.ndarray) -> Decision:
        """Asks the actor about the current observations of the envs `rows`. `noise` covers all envs."""
        return self.actor.decide(self.envs.observations[rows], self.memory[rows], noise[rows])
