"""Hierarchical PPO. The manager earns the game reward and the bonus. The worker is rewarded for nearing subgoals."""

from collections.abc import Callable

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.base import Columns, Played, RolloutLearner, State
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.learners.common.epochs import Epochs, Trained
from ppo_db.learners.composite.decisions import Decisions, decision_advantages, in_force
from ppo_db.learners.composite.hierarchy_policy import MANAGER_HEAD, OLD_GOAL_HEAD, WORKER_HEAD, Notes
from ppo_db.learners.composite.parts import PartPpo
from ppo_db.learners.on_policy.rewards import ADVANTAGE_EPSILON, RewardStreams
from ppo_db.learners.on_policy.targets import Targets, as_rows
from ppo_db.models.batch import RolloutTensors
from ppo_db_envs import VecEnv
from ppo_db_rollouts import Moments, Rollout, Trajectory
from ppo_db_rollouts.frame_store import FrameStore


class HierarchyOptimizer(RolloutLearner):
    """Trains a manager and a worker, each with PPO. The usual PPO columns describe the manager."""

    def __init__(self, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> None:
        super().__init__(agent, envs, communicator, progress)
        config, policy = agent.config, agent.policy
        self.rollout = Rollout(envs, agent.actor, config.rollout_steps, bootstrap_timeouts=config.bootstrap_timeouts)
        self.curiosity = Curiosity(agent, communicator, lambda: progress("score"))
        parts = {"manager": policy.manager, "worker": policy.worker}
        self._rules = {name: PartPpo(part, communicator, lambda: progress("train")) for name, part in parts.items()}
        self._rewards = {name: RewardStreams(part.config, envs.num_envs, communicator) for name, part in parts.items()}
        self._open = Decisions.none(envs.num_envs, agent.spec.observation.shape[0])
        self._bonus_epochs = Epochs(agent, communicator, lambda: progress("train")) if agent.bonus else None

    def step(self) -> Columns:
        if self.agent.is_new:
            self.start()
        agent = self.agent
        columns: Columns = {}
        with self._phase("collect", columns):
            played = self.rollout.collect(self._generator("actions"), self._while_collecting)
            self._record_episodes(played)

        with self._phase("score", columns):
            scored = self.curiosity.score(played, self._generator("bonus"))
            seen, notes = played.store.stacked(played.store.index), Notes.of(played.notes)
            outcomes = played.next_observations()
            distances = np.linalg.norm(notes.goals - outcomes[..., agent.policy.position], axis=-1)
            reached = distances <= agent.policy.settings.subgoal_radius
            closes = reached | (notes.steps_left < 1) | played.ends

        with self._phase("train", columns):
            rng = self._generator("training")
            columns |= self._train_manager(played, seen[:, :-1], notes, closes, scored.bonus, rng)
            columns |= self._train_worker(played, seen[:, :-1], notes, closes, reached, distances, rng)
            trained, terms = self._train_bonus(scored.tensors, rng)
            self._update_input_scaling(played)

        self.latest = Played(played, scored.bonus)
        closed, arrived = self.communicator.mean(np.array([closes.mean(), reached.mean()])).tolist()
        columns |= {"subgoals_reached": arrived / closed if closed else None}
        return columns | scored.columns | trained | self._finish_update(self.steps_per_update) | terms

    def _train_manager(
        self,
        played: Trajectory,
        seen: np.ndarray,
        notes: Notes,
        closes: np.ndarray,
        bonus: np.ndarray,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Each decision is one sample, in the row of its last step. An unfinished one waits for the next rollout."""
        config, rule, values = self.agent.config, self._rules["manager"], played.values[..., MANAGER_HEAD]
        rewards = self._rewards["manager"].scaled_rewards(played, bonus)
        made = Decisions(seen, notes.directions, notes.log_probs, values, 0 * rewards, 0 * rewards + 1)
        decisions = in_force(self._open, made, notes.decides, rewards, config.gamma)
        self._open = Decisions(*(part[:, -1] for part in decisions))

        next_values = np.where(played.ends, played.end_values[..., MANAGER_HEAD], values[:, 1:])
        advantages = decision_advantages(decisions, closes, next_values, played.ends, config.gae_lambda)
        returns = advantages + decisions.values
        if config.norm_adv and config.adv_scope == "rollout":
            pooled = self.communicator.pool(Moments.of(advantages[closes]))
            advantages = (advantages - pooled.mean) / (pooled.std + ADVANTAGE_EPSILON)

        nothing = as_rows(0 * rewards)
        targets = Targets(
            as_rows(decisions.log_probs), nothing, nothing, as_rows(advantages), as_rows(returns[..., None]), nothing
        )
        store = _store(rule.agent, self.agent.scaling(decisions.observations).numpy())
        rule.valid = closes
        tensors = rule.agent.to_device(store, decisions.directions)._replace(targets=targets)
        return rule(tensors, rng, self._annealed()).columns

    def _train_worker(
        self,
        played: Trajectory,
        seen: np.ndarray,
        notes: Notes,
        closes: np.ndarray,
        reached: np.ndarray,
        distances: np.ndarray,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Each subgoal is an episode for the worker. It terminates if the worker arrives, and else times out."""
        policy, rule = self.agent.policy, self._rules["worker"]
        inputs = policy.worker_inputs(self.agent.scaling(seen), seen[..., policy.position], notes.goals).numpy()
        beyond = np.where(played.ends[..., None], played.end_values, played.values[:, 1:])[..., [OLD_GOAL_HEAD]]
        # The worker's rewards are negative, so a value of 0 after a terminal would teach it to end episodes.
        beyond[played.terminated] = played.values[:, :-1, [WORKER_HEAD]][played.terminated]
        effort = 0.0 if rule.agent.spec.action.is_discrete else np.square(played.actions).sum(axis=-1)
        own = Trajectory(
            store=_store(rule.agent, inputs),
            actions=played.actions,
            log_probs=played.log_probs,
            values=played.values[..., [WORKER_HEAD]],
            game_rewards=-distances - policy.settings.control_cost * effort,
            starts=np.concatenate([notes.decides[:, :1], closes], axis=1),
            end_values=beyond * (closes & ~reached)[..., None],
            memory=played.memory[..., :0],
        )
        targets = Targets.of(own, self._rewards["worker"].estimate(own, 0 * distances))
        trained = rule(rule.agent.to_device(own.store, own.actions)._replace(targets=targets), rng, self._annealed())
        return {f"opt_worker_{name}": trained.columns[f"opt_{name}"] for name in ("pg", "vf", "ent")}

    def _train_bonus(self, tensors: RolloutTensors, rng: np.random.Generator) -> Trained:
        """The bonus has epochs of its own, since it learns from the env's steps, and not from the manager's."""
        if not (self._bonus_epochs and self._bonus_epochs.gradient_step.weights):
            return Trained({}, {})
        steps, last = self._bonus_epochs.run(tensors, rng, self._annealed())
        return Trained.of(steps, self._bonus_epochs.bonus.terms(last))

    def common_state(self) -> State:
        rules = {name: rule.optimisers.get_state() for name, rule in self._rules.items()}
        bonus = self._bonus_epochs.gradient_step.adam.get_state() if self._bonus_epochs else {}
        return super().common_state() | {"rules": rules, "bonus": bonus}

    def set_common_state(self, state: State) -> None:
        super().set_common_state(state)
        for name, rule in self._rules.items():
            rule.optimisers.set_state(state["rules"][name])
        if self._bonus_epochs:
            self._bonus_epochs.gradient_step.adam.set_state(state["bonus"])

    def _reward_state(self) -> State:
        return {
            "rewards": {name: rewards.get_state() for name, rewards in self._rewards.items()},
            "memories": self.curiosity.get_state(),
            "open_decisions": list(self._open),
        }

    def _set_reward_state(self, state: State, *, episodes_restart: bool) -> None:
        for name, rewards in self._rewards.items():
            rewards.set_state(state["rewards"][name])
        self.curiosity.set_state(state["memories"], episodes_restart=episodes_restart)
        if not episodes_restart:
            self._open = Decisions(*state["open_decisions"])


def _store(agent: Agent, inputs: np.ndarray) -> FrameStore:
    """Stores a part's inputs. The last is repeated, since a store needs one more, which PPO never reads."""
    return FrameStore.of(agent.spec.observation, np.concatenate([inputs, inputs[:, -1:]], axis=1))
