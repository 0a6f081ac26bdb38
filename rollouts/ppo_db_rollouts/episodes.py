"""Episode statistics, pooled over ranks."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.vector.buffers import NO_ROOM, Episode, Fate
from ppo_db_rollouts.trajectory import Trajectory
from ppo_db_rollouts.visits import Visits

RECENT_EPISODES = 100
Moment = tuple[int, int]
"""A time within a rollout, and an env."""
RECORD, FIRST_REWARD = "record", "first-reward"


class PlayReport(NamedTuple):
    """What one rank tells the others about its rollout."""

    episodes: list[tuple[int, Episode]]  # Each with the time within the rollout at which it ended.
    rooms: Mapping[int, Moment] = {}  # When each room was first entered in this rollout.
    first_reward: Moment | None = None
    infos: Mapping[str, np.ndarray] = {}  # An [env, time, ...] array for each logged key.

    @classmethod
    def of(cls, trajectory: Trajectory, info_keys: Sequence[str] = ()) -> "PlayReport":
        def first(happened: np.ndarray) -> Moment:
            return divmod(int(happened.T.argmax()), len(happened))

        rooms = np.where(trajectory.fates == Fate.DYING, NO_ROOM, trajectory.rooms)
        rooms[list(trajectory.drilling)] = NO_ROOM
        rewarded = (trajectory.game_rewards > 0) & trajectory.in_games
        entered = {room: first(rooms == room) for room in np.unique(rooms).tolist() if room != NO_ROOM}
        infos = {key: trajectory.infos[key][trajectory.in_games[:, 0]] for key in info_keys if key in trajectory.infos}
        return cls(trajectory.episodes, entered, first(rewarded) if rewarded.any() else None, infos)


class Discovery(NamedTuple):
    """Something that happened for the first time in a run."""

    name: str  # `record` for the end of a game with a record score, `first-reward`, or `room-N`
    step: int  # The run's total agent steps by then
    time: int
    rank: int
    env: int


class FinishedEpisode(NamedTuple):
    step: int  # The run's total agent steps when the episode ended.
    episode: Episode
    infos: Mapping[str, float | None] = {}  # The info columns of its last step, and a team's scores by agent.


def _info_columns(key: str, values: np.ndarray) -> dict[str, float | None]:
    """Averages an info key's `values` over their first axis, skipping NaN. A vector gives one column per element."""
    elements = values.reshape(len(values), -1).T
    names = [f"info_{key}"] if values.ndim == 1 else [f"info_{key}_{index}" for index in range(len(elements))]
    return {name: _mean(row[~np.isnan(row)].tolist()) for name, row in zip(names, elements, strict=True)}


def _last_infos(report: PlayReport, env: int, time: int) -> dict[str, float | None]:
    columns: dict[str, float | None] = {}
    for key, values in report.infos.items():
        columns |= _info_columns(key, values[env, [time]])
    return columns


def _by_agent(prefix: str, scores: Iterable[tuple[str, float]]) -> dict[str, float | None]:
    """Averages the scores of each agent of a team, as columns."""
    by_name = defaultdict(list)
    for name, score in scores:
        by_name[f"{prefix}_of_{name}"].append(score)
    return {column: fmean(own) for column, own in by_name.items()}


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


class EpisodeStatistics:
    """Keeps statistics of a run's episodes. If there is a `limit`, only that many episodes are counted."""

    def __init__(self, limit: int | None = None) -> None:
        self.count = 0
        self.latest: list[FinishedEpisode] = []
        """The episodes of the last rollout, in the order in which they ended."""
        self.discoveries: list[Discovery] = []
        """What the last rollout did first."""
        self.visits = Visits()
        self._infos: dict[str, float | None] = {}
        self._limit = limit
        self._recent: deque[Sequence[Any]] = deque(maxlen=RECENT_EPISODES)
        """For each recent episode its score and its length, followed by its `agent_scores`."""
        self._best: float | None = None
        self._rooms: set[int] = set()
        self._first_reward_step: int | None = None

    def add(self, reports: Sequence[PlayReport], steps_before: int, total_envs: int) -> None:
        """Adds every rank's report on one rollout. The reports come in rank order."""

        def step_at(time: int) -> int:
            return steps_before + (time + 1) * total_envs

        def discover(name: str, time: int, rank: int, env: int) -> None:
            self.discoveries.append(Discovery(name, step_at(time), time, rank, env))

        self.latest, self.discoveries = [], []
        ended = [(time, rank, episode) for rank, part in enumerate(reports) for time, episode in part.episodes]
        ended.sort(key=lambda entry: entry[0])
        for time, rank, episode in ended if self._limit is None else ended[: max(0, self._limit - self.count)]:
            infos = _last_infos(reports[rank], episode.env, time) | _by_agent("r", episode.agent_scores)
            self.latest.append(FinishedEpisode(step_at(time), episode, infos))
            self._recent.append((episode.score, episode.length, *episode.agent_scores))
            if self._best is None or episode.score > self._best:
                self._best = episode.score
                discover(RECORD, time, rank, episode.env)
        self.count += len(self.latest)

        ranked = list(enumerate(reports))
        entries = [(time, rank, env, room) for rank, part in ranked for room, (time, env) in part.rooms.items()]
        for time, rank, env, room in sorted(entries):
            if room not in self._rooms:
                self._rooms.add(room)
                discover(f"room-{room}", time, rank, env)
        rewards = [(part.first_reward[0], rank, part.first_reward[1]) for rank, part in ranked if part.first_reward]
        if rewards and self._first_reward_step is None:
            self._first_reward_step = step_at(min(rewards)[0])
            discover(FIRST_REWARD, *min(rewards))
        self._add_infos(reports)

    def replace_recent(self, episodes: Sequence[Episode], steps: int) -> None:
        """Adds the episodes of an evaluation at step `steps`. They replace all earlier ones in the recent means."""
        self._recent.clear()
        self.add([PlayReport([(0, episode) for episode in episodes])], steps, total_envs=0)

    def _add_infos(self, reports: Sequence[PlayReport]) -> None:
        self._infos = {}
        for key in dict.fromkeys(key for part in reports for key in part.infos):
            rows = [np.concatenate(part.infos[key]) for part in reports if key in part.infos]
            self._infos |= _info_columns(key, np.concatenate(rows))

    def columns(self) -> dict[str, float | None]:
        """Returns the columns for progress.csv. A statistic is None while there is no episode to compute it from."""
        latest = [finished.episode for finished in self.latest]
        columns = {
            "epcount": self.count,
            "eprew": _mean([score for score, *_ in self._recent]),
            "eplen": _mean([length for _, length, *_ in self._recent]),
            **_by_agent("eprew", (pair for recent in self._recent for pair in recent[2:])),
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
        if self.visits:
            columns["coverage"] = len(self.visits)
        return columns | self._infos

    def get_state(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "recent": list(self._recent),
            "best": self._best,
            "rooms": sorted(self._rooms),
            "first_reward_step": self._first_reward_step,
            "visits": self.visits.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self._recent = deque(state["recent"], maxlen=RECENT_EPISODES)
        self._best = state["best"]
        self._rooms = set(state["rooms"])
        self._first_reward_step = state["first_reward_step"]
        self.visits.set_state(state["visits"])
