"""Collects rollouts: lets an actor play a vector env, and records every step in a `Trajectory`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppo_db_envs.infos import Info, tabulated
from ppo_db_envs.vector.base import VecEnv
from ppo_db_envs.vector.buffers import Step
from ppo_db_rollouts.acting import ActingLoop
from ppo_db_rollouts.actor import Actor, Decision
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.trajectory import Trajectory


class Rollout:
    """The collector of rollouts. Each `collect` plays `steps` steps in each env, and episodes carry on between calls.

    Reset `envs`, or call `set_state`, before the first `collect`. With `bootstrap_timeouts`, the trajectory also holds
    the critic's value of the final observation of each episode that a time limit cut.
    """

    def __init__(self, envs: VecEnv, actor: Actor, steps: int, *, bootstrap_timeouts: bool = False) -> None:
        self.envs = envs
        self.actor = actor
        self.steps = steps
        self.bootstrap_timeouts = bootstrap_timeouts
        self._loop = ActingLoop(envs, actor)
        self._store = FrameStore.empty(envs.spec.observation, envs.num_envs, steps)

    @property
    def memory(self) -> np.ndarray:
        """A recurrent policy's current hidden state in each env."""
        return self._loop.memory

    def collect(self, rng: np.random.Generator, on_step: Callable[[int], None] = lambda _: None) -> Trajectory:
        """Plays a rollout, and calls `on_step` with each time index. The next call overwrites the result's `store`."""
        loop, trajectory = self._loop, self._empty_trajectory()
        loop.actor = self.actor  # A learner may swap the actor between rollouts.
        noise = self.actor.draw_noise(rng, (self.steps + 1, self.envs.num_envs))  # Random numbers for sampling actions
        finals: dict[tuple[int, int], np.ndarray] = {}  # The final observations of episodes, by env and time
        infos: list[list[Info]] = [[] for _ in range(self.envs.num_envs)]

        # The envs step in groups, called lumps. Each of these functions is called for one lump, whose envs are `rows`.
        def record_observation(time: int, rows: slice) -> None:
            if rows.start == 0:
                on_step(time)
            self._store.record(rows, time, self.envs.observations[rows], loop.starts[rows])
            trajectory.starts[rows, time] = loop.starts[rows]

        def record_decision(time: int, rows: slice, decision: Decision) -> None:
            record_observation(time, rows)
            trajectory.values[rows, time] = decision.values
            trajectory.actions[rows, time] = decision.actions
            trajectory.log_probs[rows, time] = decision.log_probs
            trajectory.memory[rows, time] = loop.memory[rows]
            if decision.notes is not None:  # Extra outputs that some learners need, such as a manager's subgoal
                trajectory.notes[rows, time] = decision.notes

        def record_outcome(time: int, rows: slice, step: Step) -> None:
            trajectory.game_rewards[rows, time] = step.rewards
            trajectory.rooms[rows, time], trajectory.fates[rows, time] = step.rooms, step.fates
            for env, info in step.infos.items():
                infos[env].append(info)
            ended = (step.terminated | step.truncated).nonzero()[0]
            if ended.size:
                self._record_ends(trajectory, time, rows, step, noise[time + 1, rows])
                finals.update({(rows.start + row, time): step.final_observations[row].copy() for row in ended})

        loop.play(noise[:-1], record_decision, record_outcome)

        # Returns are bootstrapped from the value of the observation after the last step.
        for rows in self.envs.lumps:
            record_observation(self.steps, rows)
            if self.actor.value_heads:
                trajectory.values[rows, -1] = loop.decide(rows, noise[-1]).values

        spec = self.envs.spec.observation
        in_order = [finals[env_and_time] for env_and_time in sorted(finals)]
        trajectory.final_observations = np.array(in_order, spec.dtype).reshape(-1, *spec.shape)
        trajectory.infos = tabulated(infos)
        return trajectory

    def get_state(self) -> dict[str, Any]:
        return {"envs": self.envs.get_state(), "starts": self._loop.starts.copy(), "memory": self._loop.memory.copy()}

    def set_state(self, state: dict[str, Any]) -> list[int]:
        """Restores the episodes in progress. Returns the envs that could not be restored, and restarted instead."""
        loop = self._loop
        loop.starts[:], loop.memory[:] = state["starts"], state["memory"]
        restarted = self.envs.set_state(state["envs"])
        loop.starts[restarted], loop.memory[restarted] = True, 0.0
        return restarted

    def _empty_trajectory(self) -> Trajectory:
        count, steps, action = self.envs.num_envs, self.steps, self.envs.spec.action
        return Trajectory(
            store=self._store,
            actions=np.zeros((count, steps, *action.shape), action.dtype),
            log_probs=np.zeros((count, steps), np.float32),
            values=np.zeros((count, steps + 1, self.actor.value_heads), np.float32),
            game_rewards=np.zeros((count, steps)),
            starts=np.zeros((count, steps + 1), bool),
            end_values=np.zeros((count, steps, self.actor.value_heads), np.float32),
            memory=np.zeros((count, steps, self.actor.memory_width), np.float32),
            rooms=np.zeros((count, steps), np.int16),
            fates=np.zeros((count, steps), np.int8),
            truncated=np.zeros((count, steps), bool),
            notes=np.zeros((count, steps, self.actor.note_width), np.float32),
        )

    def _record_ends(self, trajectory: Trajectory, time: int, rows: slice, step: Step, noise: np.ndarray) -> None:
        """Records the episodes that ended at this step, and the values that follow those that timed out."""
        timed_out = step.truncated & ~step.terminated
        trajectory.truncated[rows, time] = timed_out
        trajectory.episodes += [(time, episode) for episode in step.episodes]
        trajectory.tapes |= {(time, env): tape for env, tape in step.tapes.items()}
        if self.bootstrap_timeouts and timed_out.any():
            values = self.actor.decide(step.final_observations, self._loop.memory[rows], noise).values
            trajectory.end_values[rows, time][timed_out] = values[timed_out]
