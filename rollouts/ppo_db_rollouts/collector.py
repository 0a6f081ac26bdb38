"""Runs a policy in a vector env, and records what happens."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppo_db_envs.buffers import NO_ROOM
from ppo_db_envs.vector import VecEnv
from ppo_db_rollouts.actor import Actor
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.trajectory import Trajectory


class Rollout:
    """Collects `steps` steps from each env at a time. Episodes carry on from one call to the next.

    Reset `envs`, or call `set_state`, before the first `collect`.
    """

    def __init__(self, envs: VecEnv, actor: Actor, steps: int, *, bootstrap_timeouts: bool = False) -> None:
        self.envs = envs
        self.actor = actor
        self.steps = steps
        self._bootstrap_timeouts = bootstrap_timeouts
        self._store = FrameStore.empty(envs.spec.observation, envs.num_envs, steps)
        self._starts = np.ones(envs.num_envs, bool)
        self._memory = np.zeros((envs.num_envs, actor.memory_width), np.float32)

    def collect(self, rng: np.random.Generator, on_step: Callable[[int], None] = lambda _: None) -> Trajectory:
        """The next rollout. Its observations are overwritten by the following call."""
        trajectory = self._blank_trajectory()
        noise = self.actor.draw_noise(rng, (self.steps + 1, self.envs.num_envs))
        for time in range(self.steps + 1):
            on_step(time)
            # While the actor serves one lump, the others are still stepping.
            for lump, rows in enumerate(self.envs.lumps):
                if time > 0:
                    self._finish_step(trajectory, lump, time - 1, noise[time, rows])
                self._act(trajectory, lump, time, noise[time, rows])
        trajectory.rooms.discard(NO_ROOM)
        return trajectory

    def get_state(self) -> dict[str, Any]:
        return {"envs": self.envs.get_state(), "starts": self._starts.copy(), "memory": self._memory.copy()}

    def set_state(self, state: dict[str, Any]) -> list[int]:
        """Returns the envs that could not be restored, and started a new episode instead."""
        self._starts[:], self._memory[:] = state["starts"], state["memory"]
        restarted = self.envs.set_state(state["envs"])
        self._starts[restarted], self._memory[restarted] = True, 0.0
        return restarted

    def _blank_trajectory(self) -> Trajectory:
        count, steps, action = self.envs.num_envs, self.steps, self.envs.spec.action
        return Trajectory(
            store=self._store,
            actions=np.empty((count, steps, *action.shape), action.dtype),
            log_probs=np.empty((count, steps), np.float32),
            values=np.empty((count, steps + 1, self.actor.value_heads), np.float32),
            game_rewards=np.empty((count, steps)),
            starts=np.empty((count, steps + 1), bool),
            end_values=np.zeros((count, steps, self.actor.value_heads), np.float32),
            memory=np.empty((count, steps, self.actor.memory_width), np.float32),
        )

    def _act(self, trajectory: Trajectory, lump: int, time: int, noise: np.ndarray) -> None:
        rows = self.envs.lumps[lump]
        observations = self.envs.observations[rows]
        decision = self.actor.decide(observations, self._memory[rows], noise)
        self._store.record(rows, time, observations, self._starts[rows])
        trajectory.starts[rows, time] = self._starts[rows]
        trajectory.values[rows, time] = decision.values
        if time < self.steps:
            self.envs.send(decision.actions, lump)
            trajectory.actions[rows, time] = decision.actions
            trajectory.log_probs[rows, time] = decision.log_probs
            trajectory.memory[rows, time] = self._memory[rows]
            self._memory[rows] = decision.memory

    def _finish_step(self, trajectory: Trajectory, lump: int, time: int, noise: np.ndarray) -> None:
        rows = self.envs.lumps[lump]
        step = self.envs.wait(lump)
        timed_out = step.truncated & ~step.terminated
        if self._bootstrap_timeouts and timed_out.any():
            values = self.actor.decide(step.final_observations, self._memory[rows], noise).values
            trajectory.end_values[rows, time][timed_out] = values[timed_out]
        self._starts[rows] = step.terminated | step.truncated
        self._memory[rows][self._starts[rows]] = 0.0
        trajectory.game_rewards[rows, time] = step.rewards
        trajectory.episodes += [(time, episode) for episode in step.episodes]
        trajectory.rooms.update(step.rooms.tolist())
