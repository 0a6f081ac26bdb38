"""A manager that picks subgoals, and a worker that goes to them."""

from typing import Any, NamedTuple, cast

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.config.algorithms.composite import position_columns
from ppo_db.config.run_config import Config
from ppo_db.learners.composite.parts import part_agent
from ppo_db.models.distributions import sampling_noise
from ppo_db.models.layers import Layers, float32
from ppo_db.models.policies import PolicyOutput
from ppo_db.models.policy import Policy
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec

MANAGER_HEAD, WORKER_HEAD, OLD_GOAL_HEAD = range(3)
"""The policy's value heads. The last is the worker's value under the previous subgoal, used when that times out."""


class Notes(NamedTuple):
    """The policy's extra outputs at each step, which the learner needs."""

    decides: Any  # 1 where the manager has just picked a subgoal
    directions: Any  # The direction that the manager picked
    log_probs: Any  # The log-probability of that pick
    steps_left: Any  # The steps that the subgoal has left after this one
    goals: Any  # [..., position]

    @classmethod
    def of(cls, notes: np.ndarray) -> "Notes":
        return cls(notes[..., 0] > 0, notes[..., 1], notes[..., 2], notes[..., 3], notes[..., 4:])


class HierarchyPolicy(Policy):
    """Runs both agents on scaled inputs. Its memory holds the steps that the subgoal has left, and then the subgoal."""

    value_heads = 3

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers) -> None:
        self.settings = cast(Any, config.learner_settings)
        self.position = position_columns(config, spec)
        axes, (width,) = np.eye(len(self.position), dtype=np.float32), spec.observation.shape
        self._directions = np.concatenate([axes, -axes, 0 * axes[: int(self.settings.stay)]])
        self.memory_width, self.note_width = 1 + len(axes), 4 + len(axes)
        plain = {"bonus": "none", "bonus_settings": {}, "episodic": "none", "input_scaling": "none"}
        self.manager = part_agent(config, EnvSpec(spec.observation, ActionSpec(len(self._directions))), 0, **plain)
        worker_spec = EnvSpec(ObservationSpec((width + len(axes),)), spec.action)
        own_reward = {
            "ext_coeff": 1.0,
            "game_reward": "raw",
            "standardise_bonus": False,
            "gamma": self.settings.worker_gamma,
        }
        self.worker = part_agent(config, worker_spec, 1, **plain | own_reward)

    @property
    def parts(self) -> list[Agent]:
        return [self.manager, self.worker]

    def inputs(self, raw: tf.Tensor, scaled: tf.Tensor) -> tf.Tensor:
        """Appends the raw position, since subgoals are in the env's own units."""
        return tf.concat([scaled, tf.gather(float32(raw), self.position, axis=1)], axis=1)

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        parts = [sampling_noise(agent.spec.action, rng, shape) for agent in (self.manager, self.worker)]
        return np.concatenate(parts, axis=-1)

    def __call__(self, inputs: tf.Tensor, memory: tf.Tensor) -> PolicyOutput:
        """Returns the worker's distribution, given the manager's most likely pick."""
        return self._run(inputs, memory, 0.0)[0]

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        count = len(self._directions)
        (distribution, values, memory), notes = self._run(observations, memory, noise[:, :count])
        actions = distribution.sample(noise[:, count:])
        return actions, distribution.log_prob(actions), values, memory, notes

    def worker_inputs(self, scaled: Any, positions: Any, goals: Any) -> tf.Tensor:
        """The worker sees the offset to the subgoal, which is easier to learn from than the subgoal itself."""
        return tf.concat([scaled, (goals - positions) / self.settings.subgoal_distance], axis=-1)

    def _run(self, inputs: tf.Tensor, memory: tf.Tensor, noise: Any) -> tuple[PolicyOutput, tf.Tensor]:
        settings, size = self.settings, len(self.position)
        scaled, positions, steps_left, old_goals = inputs[:, :-size], inputs[:, -size:], memory[:, :1], memory[:, 1:]
        decides = (steps_left < 1) | (tf.norm(old_goals - positions, axis=1, keepdims=True) <= settings.subgoal_radius)
        picks, manager_values, _ = self.manager.policy(scaled)
        directions = picks.sample(noise)
        new_goals = positions + settings.subgoal_distance * tf.gather(self._directions, directions)
        goals = tf.where(decides, new_goals, old_goals)
        memory = tf.concat([tf.where(decides, float(settings.subgoal_steps), steps_left) - 1, goals], axis=1)

        distribution, worker_values, _ = self.worker.policy(self.worker_inputs(scaled, positions, goals))
        at_old_goal = self.worker.policy(self.worker_inputs(scaled, positions, old_goals)).values
        picked = tf.stack([float32(directions), picks.log_prob(directions)], axis=1)
        values = tf.concat([manager_values, worker_values, at_old_goal], axis=1)
        return PolicyOutput(distribution, values, memory), tf.concat([float32(decides), picked, memory], axis=1)
