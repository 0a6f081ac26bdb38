"""The record of one rollout."""

import dataclasses
from collections.abc import Sequence

import numpy as np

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
    episodes: list[tuple[int, Episode]] = dataclasses.field(default_factory=list)  # With their last step.
    rooms: set[int] = dataclasses.field(default_factory=set)
    truncated: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((1, 1), bool))
    """[N, T], true where a time limit cut an episode that would have gone on."""
    final_observations: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    """[K, ...], what each of the K steps that `ends` marks led to, by env and then by time.

    In `store`, such a step is followed by the first observation of the next episode.
    """
    infos: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """[N, T, ...], the `info` values that the envs were asked to watch. They are NaN where a step had none."""
    notes: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0, 0), np.float32))
    """[N, T, width], what an actor with a `note_width` noted of each step."""
    valid: np.ndarray | None = None
    """[N, T], if only some steps belong in statistics and losses, as when an agent has left its team."""

    @classmethod
    def joined(cls, parts: Sequence["Trajectory"]) -> "Trajectory":
        """One rollout from several of equal length that follow one another. Each needs a store of its own."""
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
            rooms=set().union(*(part.rooms for part in parts)),
            final_observations=finals[np.argsort(envs_of_finals, kind="stable")],
            infos={key: info(key, example) for key, example in examples.items()},
            **{name: along_time(name) for name in arrays},
        )

    def valid_steps(self, per_step: np.ndarray) -> np.ndarray:
        """[N, T, ...] -> [steps that count, ...]."""
        return per_step.reshape(-1, *per_step.shape[2:]) if self.valid is None else per_step[self.valid]

    def next_observations(self) -> np.ndarray:
        """[N, T, ...], what each step led to: at an episode's end, its final observation."""
        outcomes = self.store.stacked(self.store.index[:, 1:])
        outcomes[self.ends] = self.final_observations
        return outcomes

    def steps(self) -> Steps:
        """What a bonus may know of it."""
        return Steps(self.store, self.actions, self.starts, self.final_observations, self.infos)

    @property
    def ends(self) -> np.ndarray:
        """[N, T], true where a step ended an episode."""
        return self.starts[:, 1:]

    @property
    def terminated(self) -> np.ndarray:
        """[N, T], true where an episode came to its own end, after which nothing more can be earned."""
        return self.ends & ~self.truncated
