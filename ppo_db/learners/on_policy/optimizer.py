"""One iteration of training, top to bottom: collect, score, estimate advantages, optimise."""

import pkgutil
from collections.abc import Callable
from typing import Self

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.bonuses.table import settings_class
from ppo_db.config.fields import validated
from ppo_db.errors import UsageError
from ppo_db.learners.base import Columns, Learner, Played, State
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.learners.common.gradient_step import require_finite
from ppo_db.learners.on_policy.options import SlowCritic, td_penalties
from ppo_db.learners.on_policy.rewards import Estimates, RewardStreams
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.learners.on_policy.update_rule import UpdateRule
from ppo_db_envs import VecEnv
from ppo_db_rollouts import Rollout, Trajectory


class PpoOptimizer(Learner):
    """The on-policy learner. It trains an agent on what a `Rollout` collects, by the rule that its config names."""

    def __init__(
        self,
        agent: Agent,
        rollout: Rollout,
        communicator: Communicator | None = None,
        progress: Callable[[str], None] = lambda phase: None,
    ) -> None:
        super().__init__(agent, rollout.envs, communicator or Communicator(), progress)
        config, algorithm = agent.config, agent.config.algorithm
        if not isinstance(algorithm, OnPolicy):
            raise UsageError(f"PpoOptimizer cannot run {config.algo}. Use {algorithm.learner}, or ppo_db.train.")
        self.rollout = rollout
        if config.bootstrap_timeouts and config.use_news:
            rollout.bootstrap_timeouts = True
        self.curiosity = Curiosity(agent, self.communicator, lambda: progress("score"))
        self.rewards = RewardStreams(config, rollout.envs.num_envs, self.communicator)
        rule_class = pkgutil.resolve_name(algorithm.rule_for(config))
        self.rule: UpdateRule = rule_class(agent, self.communicator, lambda: progress("train"))
        if actor := self.rule.actor():
            rollout.actor = actor
        self._slow_critic = None if config.critic_tau is None else SlowCritic(agent, config.critic_tau)
        if self._slow_critic:
            rollout.critic = self._slow_critic.actor

    @classmethod
    def build(cls, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> Self:
        return cls(agent, Rollout(envs, agent.actor, agent.config.rollout_steps), communicator, progress)

    def step(self) -> Columns:
        if self.agent.is_new:
            self.start()
        config, communicator = self.agent.config, self.communicator
        columns: Columns = {}
        if self._slow_critic:
            self._slow_critic.move(is_first=self.updates == 0)

        with self._phase("collect", columns):
            trajectory = self.rollout.collect(self._generator("actions"), self._while_collecting)
            self._note_episodes(trajectory)

        with self._phase("score", columns):
            scored = self.curiosity.score(trajectory, self._generator("bonus"))
            estimates = self.rewards.estimate(trajectory, scored.bonus)
            if config.td_weight is not None:
                estimates = self._td_regularised(estimates, trajectory)
            require_finite({name: value for name, value in estimates.columns.items() if value is not None})

        with self._phase("train", columns):
            tensors = scored.tensors._replace(targets=Targets.of(trajectory, estimates))
            trained = self.rule(tensors, self._generator("training"), self._annealed())
            if config.input_scaling == "running":
                # Only now, so that training sees the observations as acting did.
                self.agent.scaling.update(communicator.pool(trajectory.store.moments()))

        self.latest = Played(trajectory, scored.bonus)
        counters = self._finish_update(communicator.size * trajectory.game_rewards.size)
        return columns | scored.columns | estimates.columns | trained.columns | counters | trained.bonus_terms

    def _td_regularised(self, estimates: Estimates, trajectory: Trajectory) -> Estimates:
        """The penalties are in units of the advantages' spread, whether or not those are standardised yet."""
        config, errors = self.agent.config, (estimates.returns - trajectory.values[:, :-1]).sum(axis=-1)
        spread = 1.0 if config.norm_adv and config.adv_scope == "rollout" else estimates.columns["advstd"] or 0.0
        penalties = spread * td_penalties(errors, config, self.updates, self.communicator)
        return estimates._replace(advantages=estimates.advantages - penalties)

    def describe_batch(self) -> str:
        config, ranks = self.agent.config, self.communicator.size
        minibatch = self.steps_per_update // ranks // config.nminibatches
        line = f"{super().describe_batch()}; effective minibatch {ranks * minibatch:,}"
        settings = validated(settings_class(config.bonus), config.bonus_settings)
        if hasattr(settings, "contrastive_negatives"):
            line += f"; {settings.contrastive_negatives(minibatch):,} contrastive negatives"
        return line

    def common_state(self) -> State:
        slow = {"slow_critic": self._slow_critic.get_state()} if self._slow_critic else {}
        return super().common_state() | {"rule": self.rule.get_state()} | slow

    def set_common_state(self, state: State) -> None:
        super().set_common_state(state)
        self.rule.set_state(state["rule"])
        if self._slow_critic:
            self._slow_critic.set_state(state["slow_critic"])

    def own_state(self) -> State:
        return {
            "rollout": self.rollout.get_state(),
            "rewards": self.rewards.get_state(),
            "memories": self.curiosity.get_state(),
        }

    def set_own_state(self, state: State) -> int:
        self.rewards.set_state(state["rewards"])
        self.curiosity.set_state(state["memories"])
        return len(self.rollout.set_state(state["rollout"]))

    def adapt_own_state(self, state: State) -> None:
        super().adapt_own_state(state)
        self.curiosity.set_state(state["memories"], episodes_restart=True)
        self.rewards.set_state(state["rewards"])
