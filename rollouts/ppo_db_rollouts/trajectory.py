"""The record of one rollout."""

import dataclasses

import numpy as np

from ppo_db_envs.buffers import Episode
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
    final_observations: np.ndarray | None = None
    """[K, ...], what each of the K steps that `ends` marks led to, by env and then by time.

    In `store`, such a step is followed by the first observation of the next episode.
    """
    infos: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """[N, T, ...], the `info` values that the envs were asked to watch. They are NaN where a step had none."""

    def steps(self) -> Steps:
        """What a bonus may know of it."""
        finals = self.final_observations
        if finals is None:  # A collector of one's own may not keep them.
            finals = self.store.stacked(self.store.index[:, 1:][self.ends])
        return Steps(self.store, self.actions, self.starts, finals, self.infos)

    @property
    def ends(self) -> np.ndarray:
        """[N, T], true where a step ended an episode."""
        return self.starts[:, 1:]

    @property
    def terminated(self) -> np.ndarray:
        """[N, T], true where an episode came to its own end, after which nothing more can be earned."""
        return self.ends & ~self.truncated
