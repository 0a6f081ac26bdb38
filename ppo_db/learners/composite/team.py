"""IPPO (de Witt et al., 2020) and, with a central critic, MAPPO (Yu et al., 2022)."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import generator
from ppo_db.datasets.demonstrations import Demonstrations
from ppo_db.datasets.reading import read_demonstrations
from ppo_db.errors import UsageError
from ppo_db.learners.base import Columns, Learner, Played, RolloutLearner, State
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.learners.common.preparation import reset_envs
from ppo_db.learners.common.survey import InputSurvey, needs_survey
from ppo_db.learners.composite.parts import PartPpo
from ppo_db.learners.composite.team_play import Group
from ppo_db.learners.on_policy.rewards import RewardStreams
from ppo_db.learners.on_policy.targets import Targets, as_rows
from ppo_db_envs import VecEnv
from ppo_db_envs.teams.joint import OUTCOMES
from ppo_db_rollouts import Moments, Rollout, Trajectory
from ppo_db_rollouts.actor import UniformActor


class _GroupLearner:
    """The bonus, reward scaling and update rule of one agent of the team."""

    def __init__(self, group: Group, team: Learner, demonstrations: Demonstrations | None) -> None:
        self.group, agent, communicator = group, group.agent, team.communicator
        if agent.info_keys:
            raise UsageError(
                f"the bonus reads the info value {agent.info_keys[0]!r}, but a team has none. Use another."
            )
        own = demonstrations and group.demonstrations(demonstrations, agent.config.demos)
        self.curiosity = Curiosity(agent, communicator, lambda: team.progress("score"), own or None)
        self.rewards = RewardStreams(agent.config, len(group) * team.envs.num_envs, communicator)
        self.rule = PartPpo(agent, communicator, lambda: team.progress("train"))


class TeamOptimizer(RolloutLearner):
    """Trains each agent of a team with PPO. In one step all agents act, and the columns are means over agents."""

    def __init__(self, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> None:
        super().__init__(agent, envs, communicator, progress)
        config = agent.config
        envs.watch([*config.watched_info_keys, OUTCOMES], averaged=config.logged_info_keys)
        self.rollout = Rollout(envs, agent.actor, config.rollout_steps, bootstrap_timeouts=config.bootstrap_timeouts)
        data = communicator.agree(lambda: read_demonstrations(config, agent.spec)) if config.demos else None
        self._learners = [_GroupLearner(Group(agent.policy, n), self, data) for n in range(len(agent.policy.parts))]

    def start(self, survey: InputSurvey | None = None) -> None:
        super().start(survey)
        config = self.agent.config
        if needs_survey(config):
            for learner in self._learners:
                learner.group.agent.scaling.assign(learner.group.moments(self.agent.scaling.moments()))
        bonus = self._learners[0].group.agent.bonus
        if bonus is not None and bonus.warmup_steps:
            reset_envs(config, self.envs, self.communicator, "warm-up envs")
            rng = generator(config.seed, "warm-up actions", self.communicator.rank)
            store = Rollout(self.envs, UniformActor(self.agent.spec.action), bonus.warmup_steps).collect(rng).store
            for learner in self._learners:
                seen = learner.group.observations_when_present(store.newest_frames())
                if all(self.communicator.share(len(seen) > 0)):
                    learner.group.agent.bonus.observe(self.communicator.pool(Moments.of(seen)))  # type: ignore[union-attr]
            reset_envs(config, self.envs, self.communicator)

    def step(self) -> Columns:
        if self.agent.is_new:
            self.start()
        columns: Columns = {}
        with self._phase("collect", columns):
            team = self.rollout.collect(self._generator("actions"), self._while_collecting)
            self._record_episodes(team)

        scoring, training = self._generator("bonus"), self._generator("training")
        results = [self._learn(learner, team, scoring, training, columns) for learner in self._learners]
        self._update_input_scaling(team)
        ours, terms, bonuses = zip(*results, strict=True)
        self.latest = Played(team, np.concatenate(bonuses).reshape(-1, *team.game_rewards.shape).mean(axis=0))
        return columns | _means(ours) | self._finish_update(self.steps_per_update) | _means(terms)

    def _learn(
        self,
        learner: _GroupLearner,
        team: Trajectory,
        scoring: np.random.Generator,
        training: np.random.Generator,
        times: Columns,
    ) -> tuple[Columns, dict[str, float], np.ndarray]:
        """Trains one agent. Returns its columns, the terms of its bonus's loss, and its bonus."""
        group = learner.group
        with self._phase("score", times):
            own = group.trajectory(team)
            if not all(self.communicator.share(bool(np.any(own.valid)))):  # All ranks train together, or none.
                return {}, {}, np.zeros(own.game_rewards.shape)
            scored = learner.curiosity.score(own, scoring)
            estimates = learner.rewards.estimate(own, scored.bonus)
        with self._phase("train", times):
            targets = Targets.of(own, estimates)
            if self.agent.policy.is_central:
                seen = self.agent.scaling(team.store.stacked(team.store.index[:, :-1])).numpy()
                targets = targets._replace(notes=as_rows(group.tagged([seen] * len(group))))
            learner.rule.valid = own.valid
            trained = learner.rule(scored.tensors._replace(targets=targets), training, self._annealed())
            if self.agent.config.input_scaling == "running":
                acted_on = own.valid_steps(own.store.stacked(own.store.index[:, :-1]))
                group.agent.scaling.update(self.communicator.pool(Moments.of(acted_on)))
        return scored.columns | estimates.columns | trained.columns, trained.bonus_terms, scored.bonus

    def describe_batch(self) -> str:
        policy = self.agent.policy
        return f"{super().describe_batch()}; {policy.value_heads} agent(s), with {len(policy.parts)} set(s) of weights"

    def common_state(self) -> State:
        return super().common_state() | {"rules": [learner.rule.optimisers.get_state() for learner in self._learners]}

    def set_common_state(self, state: State) -> None:
        super().set_common_state(state)
        for learner, saved in zip(self._learners, state["rules"], strict=True):
            learner.rule.optimisers.set_state(saved)

    def _reward_state(self) -> State:
        parts = [{"rewards": own.rewards.get_state(), "memories": own.curiosity.get_state()} for own in self._learners]
        return {"parts": parts}

    def _set_reward_state(self, state: State, *, episodes_restart: bool) -> None:
        for learner, saved in zip(self._learners, state["parts"], strict=True):
            learner.rewards.set_state(saved["rewards"])
            learner.curiosity.set_state(saved["memories"], episodes_restart=episodes_restart)


def _means(rows: tuple[dict[str, Any], ...]) -> dict[str, Any]:
    """Averages the columns of the agents that trained. A mean is None if any of their values is."""
    by_name = {name: [row[name] for row in rows if row] for name in max(rows, key=len)}
    return {name: None if None in values else fmean(values) for name, values in by_name.items()}
