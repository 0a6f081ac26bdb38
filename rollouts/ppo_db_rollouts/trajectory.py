"""The record of one rollout."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ppo_db_envs.atari.tapes import Tape
from ppo_db_envs.vector.buffers import Episode
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.play import Steps


@dataclasses.dataclass
class Trajectory:
    """T steps of N envs. `store`, `starts` and `values` also cover the observation after the last step."""

    store: FrameStore
    actions: np.ndarray  # [N, T, ...]
    log_probs: np.ndarray  # [N, T]
    values: np.ndarray  # [N, T + 1, value heads]
    game_rewards: np.ndarray  # [N, T], unclipped
    starts: np.ndarray  # [N, T + 1], true where an observation is an episode's first
    end_values: np.ndarray  # [N, T, value heads], the value beyond a bootstrapped time-out, else 0
    memory: np.ndarray  # [N, T, width], a recurrent policy's state before each step
    episodes: list[tuple[int, Episode]] = dataclasses.field(default_factory=list)  # Each with the time of its last step
    rooms: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0), np.int16))
    """[N, T], the player's room after each step, in an Atari game that reports rooms. Elsewhere it is NO_ROOM."""
    fates: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0), np.int8))
    """[N, T], the player's `Fate` at each step."""
    tapes: dict[tuple[int, int], Tape] = dataclasses.field(default_factory=dict)
    """The tapes of the Atari games among `episodes`, by the time of their last step and their env."""
    truncated: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((1, 1), bool))
    """[N, T], true where a time limit cut an episode that would have gone on."""
    final_observations: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    """[K, ...], the final observation of each of the K episodes that ended, by env and then by time.

    `store` does not hold them: there, an episode's last step is followed by the next episode's first observation.
    """
    infos: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """[N, T, ...], the `info` values that the envs were asked to watch. They are NaN where a step had none."""
    notes: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0, 0), np.float32))
    """[N, T, width], the actor's extra outputs, if it has any. See `Decision.notes`."""
    valid: np.ndarray | None = None
    """[N, T], true at the steps that count in statistics and losses, or None if all do. A team member may be absent."""
    drilling: range = range(0)
    """The envs that played drills from saved states. Their steps count in no score, discovery or map."""

    @classmethod
    def joined(cls, parts: Sequence["Trajectory"]) -> "Trajectory":
        """Concatenates consecutive rollouts of equal length. Each must have a store of its own."""
        length = parts[0].game_rewards.shape[1]

        def along_time(name: str) -> np.ndarray:
            arrays = [getattr(part, name) for part in parts]
            return np.concatenate([*(array[:, :length] for array in arrays[:-1]), arrays[-1]], axis=1)

        def info(key: str, example: np.ndarray) -> np.ndarray:
            return np.concatenate([part.infos.get(key, np.full_like(example, np.nan)) for part in parts], axis=1)

        arrays = ("actions", "log_probs", "values", "game_rewards", "starts", "end_values", "memory", "truncated")
        finals = np.concatenate([part.final_observations for part in parts])
        envs_of_finals = np.concatenate([part.ends.nonzero()[0] for part in parts])
        examples = {key: values for part in parts for key, values in part.infos.items()}
        return cls(
            store=FrameStore.joined([part.store for part in parts]),
            episodes=[(n * length + time, episode) for n, part in enumerate(parts) for time, episode in part.episodes],
            tapes={
                (n * length + time, env): tape
                for n, part in enumerate(parts)
                for (time, env), tape in part.tapes.items()
            },
            final_observations=finals[np.argsort(envs_of_finals, kind="stable")],
            infos={key: info(key, example) for key, example in examples.items()},
            drilling=parts[0].drilling,
            **{name: along_time(name) for name in (*arrays, "rooms", "fates")},
        )

    def valid_steps(self, per_step: np.ndarray) -> np.ndarray:
        """Picks the valid steps from an [N, T, ...] array, as [steps, ...]."""
        return self.steps().only_valid(per_step)

    def next_observations(self) -> np.ndarray:
        """Returns the observation after each step, [N, T, ...]. At an episode's end, that is its final observation."""
        outcomes = self.store.stacked(self.store.index[:, 1:])
        outcomes[self.ends] = self.final_observations
        return outcomes

    def steps(self) -> Steps:
        """Returns the part of the rollout that a bonus may see: no rewards, and none of the critic's values."""
        return Steps(self.store, self.actions, self.starts, self.final_observations, self.infos, self.valid)

    @property
    def in_games(self) -> np.ndarray:
        """[N, 1], true for the envs that played games, and not drills."""
        return ~np.isin(np.arange(len(self.actions)), self.drilling)[:, None]

    @property
    def ends(self) -> np.ndarray:
        """[N, T], true where a step ended an episode."""
        return self.starts[:, 1:]

    @property
    def terminated(self) -> np.ndarray:
        """[N, T], true where an episode came to its own end, after which nothing more can be earned."""
        return self.ends & ~self.truncated
