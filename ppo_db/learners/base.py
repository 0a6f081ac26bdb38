"""`Learner`, the interface through which the trainer runs every algorithm."""

import abc
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import generator
from ppo_db.errors import UsageError
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.learners.common.places import bonus_by_fate, tally_places
from ppo_db.learners.common.preparation import prepare, reset_envs
from ppo_db.learners.common.survey import InputSurvey
from ppo_db.storage.folder import RunFolder
from ppo_db_envs import VecEnv
from ppo_db_envs.vector.buffers import Episode
from ppo_db_rollouts import Rollout, Trajectory
from ppo_db_rollouts.episodes import EpisodeStatistics, PlayReport

Columns = dict[str, float | None]
State = dict[str, Any]
"""Nested dicts and lists of arrays and JSON values. The arrays are copies, which later updates do not change."""
_STEPS_BETWEEN_REPORTS = 16


class Played(NamedTuple):
    trajectory: Trajectory
    bonus: np.ndarray  # [envs, steps], before it is weighted or scaled


class Learner(abc.ABC):
    """Trains an agent, one update at a time.

    The learner calls `progress` with the name of its current phase at least every few seconds, and at the same points
    on all ranks. `progress` may raise to stop the run, which leaves the learner in the middle of an update.
    """

    def __init__(self, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> None:
        if agent.config.action_mask != "none" and not envs.spec.action.mask:
            raise UsageError(f"{agent.config.env} has an action mask, which these envs drop. Open them with make_envs.")
        self.agent = agent
        self.envs = envs
        self.communicator = communicator
        self.progress = progress
        self.episodes = EpisodeStatistics(agent.config.max_episodes or None)
        self.updates = 0
        self.steps = 0
        """The number of env steps so far, summed over all ranks."""
        self._earlier_steps = 0
        """How many of those another run took, as the search for a route does."""
        self.latest: Played | None = None
        """The rollout that this rank collected in the last update. The next update overwrites its observations."""
        if keys := [*agent.config.watched_info_keys, *agent.info_keys]:
            envs.watch(keys, averaged=agent.config.logged_info_keys)

    @classmethod
    def build(cls, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> Self:
        """Makes the learner for `ppo-db train`. A subclass whose constructor takes other arguments overrides this."""
        return cls(agent, envs, communicator, progress)

    @property
    def steps_per_update(self) -> int:
        return self.envs.num_envs * self.communicator.size * self.agent.config.rollout_steps

    def describe_batch(self) -> str:
        """Returns the line of a run's banner that gives the size of an update."""
        return (
            f"{self.communicator.size} rank(s) × {self.envs.num_envs} envs × {self.agent.config.rollout_steps} steps = "
            f"{self.steps_per_update:,} per update"
        )

    def start(self, survey: InputSurvey | None = None) -> None:
        """Prepares a new agent and its envs for the first update. `survey` is random play that has already begun."""
        prepare(self.agent, self.envs, self.communicator, self.progress, survey)

    @abc.abstractmethod
    def step(self) -> Columns:
        """Runs one update. Returns its row of progress.csv, without the columns that time the whole run."""

    def note_evaluation(self, played: list[Episode]) -> Columns:
        """Runs on rank 0 after an evaluation. An offline learner returns the score columns that this changes."""
        return {}

    def write_results(self, folder: RunFolder) -> None:  # noqa: B027
        """Runs after each update. A search writes its routes here."""

    def common_state(self) -> State:
        """Returns the state that is equal on all ranks. A subclass adds its optimisers."""
        return {
            "updates": self.updates,
            "steps": self.steps,
            "agent": self.agent.get_state(),
            "episodes": self.episodes.get_state(),
        }

    def set_common_state(self, state: State) -> None:
        self.updates, self.steps = state["updates"], state["steps"]
        self.agent.set_state(state["agent"])
        self.episodes.set_state(state["episodes"])

    @abc.abstractmethod
    def own_state(self) -> State:
        """Returns the state that only this rank has, such as its episodes in progress."""

    @abc.abstractmethod
    def set_own_state(self, state: State) -> int:
        """Undoes `own_state`. Returns the number of envs that could not be restored, and restarted instead."""

    def adapt_own_state(self, state: State) -> None:
        """Restores what it can of the `own_state` of a job with another number of ranks. All episodes restart."""
        reset_envs(self.agent.config, self.envs, self.communicator, f"envs after update {self.updates}")

    def write_files(self, own: State, folder: RunFolder, keep_up: Callable[[], None]) -> list[str]:
        """Writes the data of this `own_state` that is too large to copy into each checkpoint, such as a replay.

        It returns the names of the files, which stay in `folder.replay` for as long as a checkpoint lists them.
        """
        return []

    def read_files(self, names: list[str], folder: RunFolder, keep_up: Callable[[], None]) -> None:  # noqa: B027
        """Undoes `write_files`. `names` are the files of all ranks, whose number may have changed since."""

    def get_state(self) -> State:
        """Returns all that this rank needs to resume exactly. It is meant for a training loop of your own."""
        if self.agent.is_new:
            return self.common_state() | {"is_new": True}
        return self.common_state() | {"own": self.own_state(), "owner": self._identity()}

    def set_state(self, state: State) -> None:
        """Undoes `get_state`. From another rank or another number of envs, it restores only the common state."""
        self.set_common_state(state)
        self.agent.is_new = state.get("is_new", False)
        if state.get("owner") == self._identity():
            self.set_own_state(state["own"])

    def _identity(self) -> list[int]:
        return [self.communicator.rank, self.communicator.size, self.envs.num_envs]

    def _record_episodes(self, trajectory: Trajectory) -> None:
        """Adds the episodes that all ranks finished in this rollout to the statistics."""
        reports = self.communicator.share(PlayReport.of(trajectory, self.agent.config.logged_info_keys))
        self.episodes.add(reports, self.steps, len(trajectory.actions) * self.communicator.size)

    def _finish_update(self, steps: int) -> Columns:
        """Counts an update that took `steps` steps over all ranks, and returns the columns that every learner logs."""
        columns = self._record_places(self.latest, steps) if self.latest else {}
        return columns | self.episodes.columns() | self._count_update(steps)

    def _count_update(self, steps: int) -> Columns:
        self.updates += 1
        self.steps += steps
        return {"n_updates": self.updates, "tcount": self.steps, "frames": self.steps * self.agent.spec.frames_per_step}

    def _record_places(self, played: Played, steps: int) -> Columns:
        """Adds the rollouts of all ranks to the coverage and the maps, and returns the columns about deaths."""
        key = self.agent.config.coverage_key
        if key and (tally := tally_places(*played, key, self.communicator)):
            self.episodes.visits.add(tally, self.steps, self.steps + steps)
        has_deaths = self.agent.spec.is_atari and self.agent.config.bonus != "none"
        return bonus_by_fate(*played, self.communicator) if has_deaths else {}

    def _generator(self, purpose: str) -> np.random.Generator:
        """Returns a generator that depends only on the seed, the purpose, the rank and the update."""
        return generator(self.agent.config.seed, purpose, self.communicator.rank, self.updates)

    def _annealed(self) -> float:
        """Returns the annealing factor of the learning rate and clip range, which falls from 1 to 0."""
        first, last = self._earlier_steps, self.agent.config.anneal_steps
        return max(0.0, 1 - (self.steps - first) / (last - first)) if last else 1.0

    def _while_collecting(self, time_step: int) -> None:
        if (time_step + 1) % _STEPS_BETWEEN_REPORTS == 0:
            self.progress("collect")

    @contextlib.contextmanager
    def _phase(self, name: str, columns: Columns) -> Iterator[None]:
        """Reports that a phase begins, and adds its duration to the column `secs_NAME`."""
        self.progress(name)
        started = time.perf_counter()
        yield
        columns[f"secs_{name}"] = (columns.get(f"secs_{name}") or 0.0) + time.perf_counter() - started


class RolloutLearner(Learner):
    """A learner that collects steps with `rollout`, scores them with `curiosity`, and scales rewards with `rewards`."""

    rollout: Rollout
    curiosity: Curiosity
    rewards: Any

    def own_state(self) -> State:
        return {"rollout": self.rollout.get_state()} | self._reward_state()

    def set_own_state(self, state: State) -> int:
        self._set_reward_state(state, episodes_restart=False)
        return len(self.rollout.set_state(state["rollout"]))

    def adapt_own_state(self, state: State) -> None:
        super().adapt_own_state(state)
        self._set_reward_state(state, episodes_restart=True)

    def _reward_state(self) -> State:
        return {"rewards": self.rewards.get_state(), "memories": self.curiosity.get_state()}

    def _set_reward_state(self, state: State, *, episodes_restart: bool) -> None:
        self.rewards.set_state(state["rewards"])
        self.curiosity.set_state(state["memories"], episodes_restart=episodes_restart)

    def _update_input_scaling(self, trajectory: Trajectory) -> None:
        """Call this after training, so that training sees the observations scaled just as acting did."""
        if self.agent.config.input_scaling == "running":
            self.agent.scaling.update(self.communicator.pool(trajectory.store.moments()))
