"""`--self_imitation`: PPO also makes likelier the actions that once led to a reward. `--route` first clones its own."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.adam import WeightGroup
from ppo_db.learners.common.gradient_step import GradientStep, Metrics, Minibatch
from ppo_db.learners.on_policy.ppo import Ppo
from ppo_db.learners.on_policy.rewards import Estimates
from ppo_db.learners.on_policy.route_practice import RoutePractice
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.maths.policy_losses import self_imitation_loss
from ppo_db.models.batch import RolloutTensors, Transitions
from ppo_db.models.layers import float32
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.successes import Sample, Stretch, Successes

ROWS_PER_SAMPLE = 2
"""A minibatch gets one remembered step for every so many of its own."""
SHARE_OF_THE_ROUTE = 0.4
"""With --route, this share of the remembered steps are the route's."""
_CLONING_BATCH = 64


class SelfImitatingPpo(Ppo):
    """Its rollout must carry a sample of remembered steps as `successes`."""

    def policy_objective(self, batch: Transitions[Targets], remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        loss, metrics = super().policy_objective(batch, remaining)
        sample = batch.successes(max(1, batch.size // ROWS_PER_SAMPLE))
        distribution, values, _ = self._run_policy(sample)
        # With two streams, the last value is that of the game reward.
        is_better = sample.targets > values[:, -1]
        imitation = tf.reduce_mean(self_imitation_loss(distribution.log_prob(sample.actions), is_better))
        logged = {"opt_imitation": imitation, "opt_imitated": tf.reduce_mean(float32(is_better))}
        return loss + self.config.imitation_coeff * imitation, metrics | logged


class SelfImitation:
    """Keeps one rank's successes, and draws the sample of them that an update imitates."""

    def __init__(self, agent: Agent, num_envs: int, practice: RoutePractice | None) -> None:
        config = agent.config
        self._agent, self._practice = agent, practice
        self._count = math.ceil(num_envs * config.rollout_steps / ROWS_PER_SAMPLE)
        gamma = config.gamma if config.ext_gamma is None else config.ext_gamma
        self.successes = Successes(num_envs, config.imitation_memory, gamma)

    def with_successes(
        self, tensors: RolloutTensors, trajectory: Trajectory, estimates: Estimates, rng: np.random.Generator
    ) -> RolloutTensors:
        self.successes.add(trajectory, estimates.returns[..., -1])
        samples: list[Sample] = []
        if self._practice and len(steps := self._practice.steps_to_imitate()):
            count = math.ceil(SHARE_OF_THE_ROUTE * self._count) if self.successes else self._count
            samples = [(self._practice.course.play, step) for step in rng.choice(steps, count)]
        if self.successes:
            samples += self.successes.sample(self._count - len(samples), rng)
        if not samples:  # No value is below this stand-in's return, so nothing is imitated.
            frames = trajectory.store.frames[trajectory.store.index[0, 0]]
            samples = [(Stretch(frames, trajectory.actions[0, :1], np.array([-np.inf])), 0)] * self._count
        return tensors._replace(successes=samples_to_device(self._agent, samples)._replace(repeats=tensors.repeats))


def samples_to_device(agent: Agent, samples: Sequence[Sample]) -> RolloutTensors:
    """Makes a rollout of one step for each sample, whose target is its return."""
    stacks = np.array([stretch.stack(step) for stretch, step in samples])
    index = np.arange(stacks.shape[0] * stacks.shape[1], dtype=np.int32).reshape(len(stacks), 1, -1)
    store = FrameStore(agent.spec.observation, stacks.reshape(-1, *stacks.shape[2:]), index.repeat(2, axis=1))
    tensors = agent.to_device(store, np.array([stretch.actions[step] for stretch, step in samples]))
    returns = np.array([stretch.returns[step] for stretch, step in samples], np.float32)
    return tensors._replace(targets=tf.identity(returns))


def clone(
    agent: Agent, route: Stretch, communicator: Communicator, rng: np.random.Generator, progress: Callable[[], None]
) -> None:
    """Takes `cloning_steps` gradient steps that raise the likelihood of the route's actions."""

    def objective(batch: Transitions, _: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        loss = -tf.reduce_mean(agent.policy(batch.observations.scaled).distribution.log_prob(batch.actions))
        return loss, {"opt_imitation": loss}

    weights = WeightGroup("policy_grad_norm", agent.policy.split_weights()[0], agent.config.max_grad_norm)
    gradient_step, rows = GradientStep(agent, objective, [weights], communicator), np.arange(_CLONING_BATCH, dtype="i4")
    for _ in range(agent.config.cloning_steps):
        steps = rng.integers(len(route.actions), size=_CLONING_BATCH)
        tensors = samples_to_device(agent, [(route, step) for step in steps])
        gradient_step.for_each([Minibatch(tensors, rows, np.int64(0), np.float32(1))], progress)
