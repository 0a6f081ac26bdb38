"""Splits a team's rollout into one for each group of members that share an agent."""

from typing import Any

import numpy as np

from ppo_db.datasets.demonstrations import Demonstrations
from ppo_db.errors import UsageError
from ppo_db.learners.composite.team_policy import TeamPolicy
from ppo_db_envs.teams.joint import OUTCOMES
from ppo_db_rollouts import Moments, Trajectory
from ppo_db_rollouts.frame_store import FrameStore


class Group:
    """The members that share one agent. It sees them as more envs, so its arrays are [members · envs, steps, ...]."""

    def __init__(self, team: TeamPolicy, number: int) -> None:
        self.agent = team.parts[number]
        self._members = team.groups[number]
        self._layout = team.layout
        self._tags = team.tags(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def observations(self, joint: np.ndarray) -> np.ndarray:
        """Turns the team's observations [envs, ...] into the members' own, [members · envs, ...]."""
        spec = self.agent.spec.observation
        own = self.tagged([joint[..., self._layout.observations[index]] for index in self._members])
        return own.reshape(*own.shape[:-1], *spec.shape).astype(spec.dtype)

    def observations_when_present(self, joint: np.ndarray) -> np.ndarray:
        return self.observations(joint)[self._own(joint[..., self._layout.presence]) > 0]

    def tagged(self, by_member: list[np.ndarray]) -> np.ndarray:
        tagged = [
            np.concatenate([own, np.broadcast_to(tag, (*own.shape[:-1], len(tag)))], axis=-1)
            for own, tag in zip(by_member, self._tags, strict=True)
        ]
        return np.concatenate(tagged)

    def moments(self, joint: Moments) -> Moments:
        """Derives the moments of the agent's observations from those of the team's."""
        shape, tags = self.agent.spec.observation.shape, self._tags.shape[1]
        means = self.tagged([joint.mean[None, self._layout.observations[index]] for index in self._members])
        variances = (np.pad(joint.variance[self._layout.observations[index]], (0, tags)) for index in self._members)
        pairs = zip(means, variances, strict=True)
        return Moments.pool(Moments(mean.reshape(shape), each.reshape(shape), joint.samples) for mean, each in pairs)

    def trajectory(self, team: Trajectory) -> Trajectory:
        """Returns the members' rollout. A step at which a member is absent is an invalid one-step episode."""
        seen = team.store.stacked(team.store.index)
        present = self._own(seen[..., self._layout.presence]) > 0
        rewards, terminated = (self._own(team.infos[OUTCOMES][:, :, row]) for row in range(2))

        starts = np.tile(team.starts, (len(self), 1)) | ~present
        starts[:, 1:] |= ~present[:, :-1]
        valid, ends = present[:, :-1], starts[:, 1:]
        truncated = valid & ends & (terminated == 0)
        next_values = np.where(team.ends[..., None], team.end_values, team.values[:, 1:])
        return Trajectory(
            store=FrameStore.of(self.agent.spec.observation, self.observations(seen)),
            actions=self._actions(team.actions),
            log_probs=self._own(team.notes),
            values=self._own(team.values)[..., None],
            game_rewards=rewards * valid,
            starts=starts,
            end_values=(self._own(next_values) * truncated)[..., None],
            memory=np.zeros((*valid.shape, 0), np.float32),
            truncated=truncated,
            final_observations=self.observations(team.next_observations())[ends],
            valid=valid,
        )

    def demonstrations(self, team: Demonstrations, name: str) -> Demonstrations:
        pairs = team.pairs(range(len(team)))
        present = self._own(pairs[:, 0, self._layout.presence]) > 0
        if not present.any():
            raise UsageError(f"{self._layout.names[self._members[0]]} never acts in {name}. Record more episodes.")
        store = FrameStore.of(self.agent.spec.observation, self.observations(pairs)[present])
        return Demonstrations(store, self._actions(team.actions)[present], np.zeros(present.sum()), [], [])

    def _actions(self, joint: np.ndarray) -> np.ndarray:
        return np.concatenate([self._layout.action_of(index, joint) for index in self._members])

    def _own(self, by_member: Any) -> np.ndarray:
        """Picks this group's members from [envs, ..., all members], as [members · envs, ...]."""
        return np.concatenate([by_member[..., index] for index in self._members])
