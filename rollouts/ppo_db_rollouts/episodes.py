"""Episode statistics, pooled over ranks."""

from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.buffers import Episode
from ppo_db_rollouts.trajectory import Trajectory

RECENT_EPISODES = 100


class PlayReport(NamedTuple):
    """What one rank tells the others about its rollout."""

    episodes: list[tuple[int, Episode]]
    rooms: set[int]
    first_reward_time: int | None

    @classmethod
    def of(cls, trajectory: Trajectory) -> "PlayReport":
        rewarded = np.flatnonzero((trajectory.game_rewards > 0).any(axis=0))
        return cls(trajectory.episodes, trajectory.rooms, int(rewarded[0]) if rewarded.size else None)


class FinishedEpisode(NamedTuple):
    step: int  # Agent steps of the whole run when it ended.
    episode: Episode


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


class EpisodeStatistics:
    """Totals over a run's episodes, which stop at `limit` if there is one."""

    def __init__(self, limit: int | None = None) -> None:
        self.count = 0
        self.latest: list[FinishedEpisode] = []
        """The episodes of the last rollout, in the order in which they ended."""
        self._limit = limit
        self._recent: deque[Sequence[float]] = deque(maxlen=RECENT_EPISODES)
        self._best: float | None = None
        self._rooms: set[int] = set()
        self._first_reward_step: int | None = None

    def add(self, reports: Sequence[PlayReport], steps_before: int, total_envs: int) -> None:
        """Takes one rollout's reports, in rank order."""

        def step_at(time: int) -> int:
            return steps_before + (time + 1) * total_envs

        finished = [FinishedEpisode(step_at(time), ended) for part in reports for time, ended in part.episodes]
        finished.sort(key=lambda entry: entry.step)
        self.latest = finished if self._limit is None else finished[: max(0, self._limit - self.count)]
        self.count += len(self.latest)
        for _, episode in self.latest:
            self._recent.append((episode.score, episode.length))
            self._best = episode.score if self._best is None else max(self._best, episode.score)
        self._rooms.update(*(part.rooms for part in reports))
        times = [part.first_reward_time for part in reports if part.first_reward_time is not None]
        if times and self._first_reward_step is None:
            self._first_reward_step = step_at(min(times))

    def columns(self) -> dict[str, float | None]:
        """Statistics of no episodes are None."""
        latest = [episode for _, episode in self.latest]
        columns = {
            "epcount": self.count,
            "eprew": _mean([score for score, _ in self._recent]),
            "eplen": _mean([length for _, length in self._recent]),
            "eprew_recent": _mean([episode.score for episode in latest]),
            "recent_best_ext_ret": max((episode.score for episode in latest), default=None),
            "best_ext_ret": self._best,
            "first_reward_step": self._first_reward_step,
        }
        if self._rooms:
            visited = {room for episode in latest for room in episode.rooms}
            columns["visited_rooms"] = len(visited) if latest else None
            columns["pos_count"] = _mean([episode.positions for episode in latest])
            columns["rooms_seen"] = len(self._rooms)
        return columns

    def get_state(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "recent": list(self._recent),
            "best": self._best,
            "rooms": sorted(self._rooms),
            "first_reward_step": self._first_reward_step,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self._recent = deque(state["recent"], maxlen=RECENT_EPISODES)
        self._best = state["best"]
        self._rooms = set(state["rooms"])
        self._first_reward_step = state["first_reward_step"]
