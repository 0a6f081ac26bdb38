"""The on-policy training loop. Each update collects a rollout, scores it, estimates advantages, and trains."""

import functools
import pkgutil
from collections.abc import Callable
from typing import Self

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.bonuses.table import settings_class
from ppo_db.config.fields import validated
from ppo_db.errors import UsageError
from ppo_db.learners.base import Columns, Played, RolloutLearner, State
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.learners.common.gradient_step import require_finite
from ppo_db.learners.common.survey import InputSurvey
from ppo_db.learners.on_policy.options import SlowCritic, TdRegularisedStreams
from ppo_db.learners.on_policy.rewards import RewardStreams
from ppo_db.learners.on_policy.route_practice import RoutePractice
from ppo_db.learners.on_policy.self_imitation import SelfImitation, clone
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.learners.on_policy.update_rule import UpdateRule
from ppo_db.storage.folder import RunFolder
from ppo_db_envs import VecEnv
from ppo_db_envs.vector.buffers import Episode
from ppo_db_rollouts import Rollout


class PpoOptimizer(RolloutLearner):
    """Trains an agent with any on-policy algorithm, not only PPO. The algorithms differ only in their `UpdateRule`.

    `rollout` is the collector that plays the envs. `communicator` connects the MPI ranks, if there are several.
    """

    def __init__(
        self,
        agent: Agent,
        rollout: Rollout,
        communicator: Communicator | None = None,
        progress: Callable[[str], None] = lambda phase: None,
    ) -> None:
        super().__init__(agent, rollout.envs, communicator or Communicator(), progress)
        config, algorithm, num_envs = agent.config, agent.config.algorithm, rollout.envs.num_envs
        if not isinstance(algorithm, OnPolicy):
            raise UsageError(f"PpoOptimizer cannot run {config.algo}. Use {algorithm.learner}, or ppo_db.train.")
        self.curiosity = Curiosity(agent, self.communicator, lambda: progress("score"))
        self.rewards = RewardStreams(config, num_envs, self.communicator)
        rule_class = pkgutil.resolve_name(algorithm.rule_for(config))
        self.rule: UpdateRule = rule_class(agent, self.communicator, lambda: progress("train"))

        self.rollout = rollout
        self._collector: Rollout | SlowCritic = rollout
        # `use_news` makes returns stop at done flags. Without it they run on, so a time-out needs no bootstrap.
        if config.bootstrap_timeouts and config.use_news:
            rollout.bootstrap_timeouts = True
        if actor := self.rule.actor():
            rollout.actor = actor

        # What --route and --self_imitation add.
        self.practice = RoutePractice(agent, rollout.envs, self.communicator) if config.route else None
        self._imitation = SelfImitation(agent, num_envs, self.practice) if config.self_imitation else None

        # Two rarely used options, which are off by default.
        if config.critic_tau is not None:  # Bootstrap each rollout's end from a slowly moving copy of the critic.
            self._collector = SlowCritic(agent, rollout, lambda: self.updates)
        if config.td_weight is not None:  # Lower the advantages of steps whose value the critic misjudged.
            self.rewards = TdRegularisedStreams(config, num_envs, self.communicator, lambda: self.updates)

    @classmethod
    def build(cls, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> Self:
        return cls(agent, Rollout(envs, agent.actor, agent.config.rollout_steps), communicator, progress)

    def start(self, survey: InputSurvey | None = None) -> None:
        if self.practice:
            self.practice.begin()
            self.steps = self._earlier_steps = self.practice.route.earlier_steps
        super().start(survey)
        if self.practice:
            self.practice.fit_scaling()
            rng = self._generator("cloning")
            clone(self.agent, self.practice.course.play, self.communicator, rng, lambda: self.progress("cloning"))

    def step(self) -> Columns:
        """Runs one whole update (collect, score, train), and returns its row of progress.csv."""
        if self.agent.is_new:
            self.start()
        columns: Columns = {}

        with self._phase("collect", columns):
            play = functools.partial(self._collector.collect, self._generator("actions"), self._while_collecting)
            trajectory = self.practice.collect(play, self._generator("drills")) if self.practice else play()
            self._record_episodes(trajectory)

        with self._phase("score", columns):
            scored = self.curiosity.score(trajectory, self._generator("bonus"))
            estimates = self.rewards.estimate(trajectory, scored.bonus)
            require_finite({name: value for name, value in estimates.columns.items() if value is not None})

        with self._phase("train", columns):
            tensors = scored.tensors._replace(targets=Targets.of(trajectory, estimates))
            if self._imitation:
                tensors = self._imitation.with_successes(tensors, trajectory, estimates, self._generator("imitation"))
            trained = self.rule(tensors, self._generator("training"), self._annealed())
            self._update_input_scaling(trajectory)

        self.latest = Played(trajectory, scored.bonus)
        counters = self._finish_update(self.communicator.size * trajectory.game_rewards.size)
        columns |= scored.columns | estimates.columns | trained.columns | counters | trained.bonus_terms
        return columns | (self.practice.columns() if self.practice else {})

    def note_evaluation(self, played: list[Episode]) -> Columns:
        """The last evaluation of a run on a route gives its final score, since training played few whole games."""
        config, of_last_rollout = self.agent.config, self.episodes.latest
        if not self.practice or self.steps < config.num_timesteps or config.max_episodes:
            return {}
        self.episodes.replace_recent(played, self.steps)
        columns = self.episodes.columns()
        self.episodes.latest[:0] = of_last_rollout  # monitor.csv has yet to get them.
        return columns

    def write_results(self, folder: RunFolder) -> None:
        if self.practice and self.communicator.is_root and "route" not in (about := folder.read_about()):
            folder.write_about(about | {"route": self.practice.summary()})

    def describe_batch(self) -> str:
        config, ranks = self.agent.config, self.communicator.size
        minibatch = self.steps_per_update // ranks // config.nminibatches
        line = f"{super().describe_batch()}; effective minibatch {ranks * minibatch:,}"
        settings = validated(settings_class(config.bonus), config.bonus_settings)
        if hasattr(settings, "contrastive_negatives"):
            line += f"; {settings.contrastive_negatives(minibatch):,} contrastive negatives"
        return line

    def common_state(self) -> State:
        state = super().common_state() | {"rule": self.rule.optimisers.get_state()}
        if isinstance(self._collector, SlowCritic):
            state["slow_critic"] = self._collector.get_state()
        if self.practice and not self.agent.is_new:
            state["practice"] = self.practice.get_state()
        return state

    def set_common_state(self, state: State) -> None:
        super().set_common_state(state)
        self.rule.optimisers.set_state(state["rule"])
        if isinstance(self._collector, SlowCritic):
            self._collector.set_state(state["slow_critic"])
        if self.practice and "practice" in state:
            self.practice.set_state(state["practice"])
            self._earlier_steps = self.practice.route.earlier_steps

    def _reward_state(self) -> State:
        return super()._reward_state() | (
            {"successes": self._imitation.successes.get_state()} if self._imitation else {}
        )

    def _set_reward_state(self, state: State, *, episodes_restart: bool) -> None:
        super()._set_reward_state(state, episodes_restart=episodes_restart)
        if self._imitation:
            self._imitation.successes.set_state(state["successes"], episodes_restart=episodes_restart)
