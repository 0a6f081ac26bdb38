"""The off-policy training loop. An update has several rounds, each of which plays, scores, stores and trains."""

import dataclasses
import math
import pkgutil
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.config.algorithms.off_policy import OffPolicy
from ppo_db.config.algorithms.replay_sizes import steps_kept_per_env
from ppo_db.errors import UsageError
from ppo_db.learners.base import Columns, Played, RolloutLearner, State
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.learners.common.survey import InputSurvey
from ppo_db.learners.off_policy.bonus_schedule import BonusSchedule
from ppo_db.learners.off_policy.bursts import Bursts
from ppo_db.learners.off_policy.rewards import ReplayRewards
from ppo_db.learners.off_policy.rule import ReplayRule
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.replay_files import ReplayFiles
from ppo_db_envs import VecEnv
from ppo_db_rollouts import Rollout, Trajectory
from ppo_db_rollouts.replay import Replay


class ReplayOptimizer(RolloutLearner):
    """Trains an agent on samples from a replay buffer. The algorithms differ only in their `ReplayRule`."""

    def __init__(
        self,
        agent: Agent,
        envs: VecEnv,
        communicator: Communicator | None = None,
        progress: Callable[[str], None] = lambda phase: None,
    ) -> None:
        super().__init__(agent, envs, communicator or Communicator(), progress)
        config, algorithm = agent.config, agent.config.algorithm
        if not isinstance(algorithm, OffPolicy):
            raise UsageError(f"ReplayOptimizer cannot run {config.algo}, which has no replay. Use PpoOptimizer.")
        self.rule: ReplayRule = pkgutil.resolve_name(algorithm.rule)(agent, self.communicator)
        self.rule.copy_to_targets()
        self.rollout = Rollout(envs, agent.actor, config.nsteps_per_seg)
        # The spare steps let a job that is stopped within an update save the replay as it was before that update.
        capacity = steps_kept_per_env(config, envs.num_envs)
        self.replay = Replay(agent.spec.observation, envs.num_envs, capacity, spare=config.rollout_steps)
        self.curiosity = Curiosity(agent, self.communicator, lambda: progress("score"))
        self.rewards = ReplayRewards(agent, envs.num_envs, self.communicator)
        self._bursts = Bursts(agent, self.rule, self.rewards, self.communicator, lambda: progress("train"))
        self.bonus_schedule = BonusSchedule(agent, self.communicator, lambda: progress("train"))
        self._files = ReplayFiles(self.replay, self.communicator.rank, self.communicator.size)

    def start(self, survey: InputSurvey | None = None) -> None:
        super().start(survey)
        self.rule.copy_to_targets()

    def step(self) -> Columns:
        if self.agent.is_new:
            self.start()
        config = self.agent.config
        columns: Columns = {}
        acting, scoring, training = map(self._generator, ("actions", "bonus", "training"))
        round_steps, rounds = self.steps_per_update // config.nsegs_per_env, []

        for before in range(self.steps, self.steps + self.steps_per_update, round_steps):
            with self._phase("collect", columns):
                self.rollout.actor = self.rule.actor(before)
                trajectory = self.rollout.collect(acting, self._while_collecting)
            with self._phase("score", columns):
                bonus = self._score_and_store(trajectory, scoring)
                rounds.append(Played(dataclasses.replace(trajectory, store=trajectory.store.copy()), bonus))
            with self._phase("train", columns):
                self._train(before, before + round_steps, training)

        self.latest = Played(
            Trajectory.joined([played.trajectory for played in rounds]),
            np.concatenate([played.bonus for played in rounds], axis=1),
        )
        self._record_episodes(self.latest.trajectory)
        self._update_input_scaling(self.latest.trajectory)
        if self.agent.bonus is not None:
            columns |= self.curiosity.statistics(self.latest.bonus)
        trained, terms = self.bonus_schedule.take_columns(self.replay, self._generator("bonus terms"))
        columns |= self.rewards.columns(self.latest) | self._bursts.take_columns() | trained
        columns |= {"lr": config.lr * self._annealed(), "replay_steps": len(self.replay) * self.communicator.size}
        columns |= self._finish_update(self.steps_per_update)
        return columns | self.rule.columns(self.steps) | terms

    def _annealed(self) -> float:
        """Cycles do not depend on the run's length, so a run that is resumed for more steps is the longer run."""
        config = self.agent.config
        cycle = 0 if config.anneal_steps else config.algo_settings.get("lr_cycle", 0)
        return 1 - self.steps % cycle / cycle if cycle else super()._annealed()

    def _score_and_store(self, trajectory: Trajectory, rng: np.random.Generator) -> np.ndarray:
        """Adds a round to the replay, and returns its bonus."""
        bonus, extras = np.zeros(trajectory.game_rewards.shape), self.rule.extras(trajectory)
        if self.agent.bonus is not None:
            scored = self.curiosity.score(trajectory, rng)
            bonus = scored.bonus
            if scored.remembered is not None:
                extras["remembered_bonus"] = scored.remembered
            extras |= self.bonus_schedule.extras(trajectory, scored)
        self.rewards.observe(trajectory, bonus)
        self.replay.add(trajectory, extras)
        return bonus

    def _train(self, before: int, after: int, rng: np.random.Generator) -> None:
        """Takes the gradient steps that fall due as the run's step count goes from `before` to `after`."""
        settings, remaining = self.rule.settings, self._annealed()
        self.rule.begin_round(before, after)
        if self.rule.learns_from_fresh_play:
            self._bursts.on_newest(self.replay, rng, remaining)
        if self.rule.replays and after >= settings.learning_starts:
            ratio = Fraction(str(settings.replay_ratio))
            due = math.floor(after * ratio) - math.floor(before * ratio)
            self._bursts.on_samples(self.replay, due, rng, remaining)
        self.bonus_schedule.train(self.replay, before, after, rng, remaining)

    def describe_batch(self) -> str:
        settings, line = self.rule.settings, super().describe_batch()
        line += f", in rounds of {self.steps_per_update // self.agent.config.nsegs_per_env:,}"
        if not self.rule.replays:
            return line
        return (
            f"{line}; {settings.replay_ratio:g} gradient steps per step, on {settings.batch_size:,} samples "
            f"of each rank's last {self.replay.capacity * self.envs.num_envs:,} steps"
        )

    def common_state(self) -> State:
        return super().common_state() | {"rule": self.rule.get_state(), "bonus": self.bonus_schedule.get_state()}

    def set_common_state(self, state: State) -> None:
        super().set_common_state(state)
        self.rule.set_state(state["rule"])
        self.bonus_schedule.set_state(state["bonus"])

    def own_state(self) -> State:
        return super().own_state() | {"replay_time": self.replay.time}

    def write_files(self, own: State, folder: RunFolder, keep_up: Callable[[], None]) -> list[str]:
        return self._files.write(folder, own["replay_time"], keep_up)

    def read_files(self, names: list[str], folder: RunFolder, keep_up: Callable[[], None]) -> None:
        self._files.read(folder, names, keep_up)

    def get_state(self) -> State:
        """Returns the learner's state, with a copy of the whole replay."""
        time = self.replay.time
        return super().get_state() | {"replay": self.replay.stretch(self.replay.first_needed(time), time)}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.replay.clear()
        if state["replay"]["fields"]:
            self.replay.append(state["replay"])
