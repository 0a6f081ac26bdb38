"""MAGAIL with a learned env: a policy and a simulator play together, and are rewarded for resembling the logs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.descent import Descent
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.common.survey import InputSurvey
from ppo_db.learners.offline.base import OfflineLearner
from ppo_db.maths.imitation_losses import discrimination_loss
from ppo_db.maths.policy_losses import clipped_surrogate
from ppo_db.models.actions import action_vectors
from ppo_db.models.batch import Transitions
from ppo_db.models.step_networks import Perceptron
from ppo_db_envs import VecEnv
from ppo_db_rollouts.advantages import generalized_advantages

_CLIP, _INPUT_NOISE, _LABEL_SMOOTHING = 0.1, 0.15, 0.1


class Simulated(NamedTuple):
    """Steps that the policy and the simulator generated. Observations are not scaled."""

    observations: tf.Tensor
    actions: tf.Tensor
    outcomes: tf.Tensor  # The next observations as they were drawn, before they are kept within the logs' range
    log_probs: tf.Tensor  # The joint log-probability of the action and the outcome


class Magail(OfflineLearner):
    """Trains policy and simulator as one PPO agent. A discriminator of (observation, action, change) rewards them."""

    def __init__(self, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> None:
        super().__init__(agent, envs, communicator, progress)
        self.simulator = self.policy.simulator
        self._width = 2 * agent.spec.observation.shape[0] + agent.spec.action.size
        self.trainers.discriminator = Perceptron(agent.layers("discriminator"), (self._width, 64, 64, 1))
        self.trainers.of_players = Descent([self.policy], agent.config, communicator)
        self.trainers.of_discriminator = Descent([self.trainers.discriminator], agent.config, communicator)
        self._play = agent.engine.compile(self._play_graph)
        self._descend = agent.engine.compile(self._descend_graph)

    @property
    def steps_per_update(self) -> int:
        return super().steps_per_update * self.settings.horizon

    def start(self, survey: InputSurvey | None = None) -> None:
        super().start(survey)
        firsts, longest = np.array([rows[0] for rows in self.data.episodes]), max(map(len, self.data.episodes))
        self.simulator.fit(self.data.pairs(self.rows), self.data.pairs(firsts)[:, 0], longest)

    def train_round(self, rng: np.random.Generator, rate: np.float32) -> Metrics:
        config, size, horizon = self.agent.config, self.settings.batch_size, self.settings.horizon
        noises = self.policy.draw_noise(rng, (horizon, size)), self.simulator.draw_noise(rng, (horizon, size))
        *played, rewards, values = (part.numpy() for part in self._play(self.sample(rng, size), *noises))
        # The last step is a time-out, so its value is bootstrapped.
        advantages = generalized_advantages(rewards, values, config.gamma, config.gae_lambda).ravel()
        returns = advantages + values[:, :-1].ravel()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        steps, metrics = Simulated(*(part.reshape(-1, *part.shape[2:]) for part in played)), []
        for rows in rng.permutation(size * horizon).reshape(horizon, size):
            batch = Simulated(*(part[rows] for part in steps))
            targets = np.array([advantages[rows], returns[rows]], np.float32)
            blur = _INPUT_NOISE * rng.standard_normal((2, size, self._width), np.float32)
            metrics.append(self._descend(batch, targets, self.sample(rng, size), blur, rate))
        return {name: np.mean([each[name] for each in metrics]) for name in metrics[0]}

    def validation(self, batch: Transitions) -> Metrics:
        seen, scaling = batch.observations, self.agent.scaling
        likeliest = self.simulator(seen.raw, seen.scaled, batch.action_vectors).sample(tf.zeros_like(seen.raw))
        predictions = {"opt_simulator_error": self.simulator.within_range(likeliest), "opt_no_change_error": seen.raw}
        return {
            name: tf.reduce_mean(tf.square(scaling(prediction) - batch.next_observations.scaled))
            for name, prediction in predictions.items()
        }

    def _discriminator_input(self, observations: tf.Tensor, actions: tf.Tensor, outcomes: tf.Tensor) -> tf.Tensor:
        """Returns the discriminator's input. A change is small beside its observation, so it has its own scale."""
        changes = self.simulator.standardised_change(observations, self.simulator.within_range(outcomes))
        return tf.concat(
            [self.agent.scaling(observations), action_vectors(self.agent.spec.action, actions), changes], 1
        )

    def _log_probs(self, observations: tf.Tensor, actions: tf.Tensor, outcomes: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Returns the joint log-probabilities of actions and outcomes, and the critic's values."""
        scaled = self.agent.scaling(observations)
        action_distribution, values, _ = self.policy(scaled)
        simulated = self.simulator(observations, scaled, action_vectors(self.agent.spec.action, actions))
        return action_distribution.log_prob(actions) + simulated.log_prob(outcomes), values[:, 0]

    def _play_graph(self, rows: tf.Tensor, action_noise: tf.Tensor, outcome_noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Returns the fields of `Simulated` and the rewards, [B, horizon, ...], and the values, [B, horizon + 1]."""
        observations, steps = self.transitions(rows).observations.raw, []
        for time in range(self.settings.horizon):
            scaled = self.agent.scaling(observations)
            actions, log_probs, values, _ = self.policy.decide(scaled, None, action_noise[time])
            simulated = self.simulator(observations, scaled, action_vectors(self.agent.spec.action, actions))
            outcomes = simulated.sample(outcome_noise[time])
            rewards = tf.sigmoid(
                self.trainers.discriminator(self._discriminator_input(observations, actions, outcomes))
            )[:, 0]
            steps.append((observations, actions, outcomes, log_probs + simulated.log_prob(outcomes), rewards, values))
            observations = self.simulator.within_range(outcomes)
        *played, values = (tf.stack(part, axis=1) for part in zip(*steps, strict=True))
        return *played, tf.concat([values[:, :, 0], self.policy(self.agent.scaling(observations)).values], axis=1)

    def _descend_graph(
        self, batch: Simulated, targets: tf.Tensor, logged_rows: tf.Tensor, blur: tf.Tensor, rate: tf.Tensor
    ) -> Metrics:
        made_up, rows = batch[:3], self.transitions(logged_rows)
        logged = rows.observations.raw, rows.actions, rows.next_observations.raw

        def players_loss() -> tuple[tf.Tensor, Metrics]:
            log_probs, values = self._log_probs(*made_up)
            terms = {
                "opt_pg": tf.reduce_mean(clipped_surrogate(log_probs - batch.log_probs, targets[0], _CLIP).losses),
                "opt_vf": 0.5 * tf.reduce_mean(tf.square(values - targets[1])),
                "opt_cloning_loss": -tf.reduce_mean(self._log_probs(*logged)[0]),
            }
            cloning = self.settings.likelihood_weight * terms["opt_cloning_loss"]
            return terms["opt_pg"] + terms["opt_vf"] + cloning, terms

        def discriminator_loss() -> tuple[tf.Tensor, Metrics]:
            inputs = self._discriminator_input(*logged) + blur[0], self._discriminator_input(*made_up) + blur[1]
            logged_logits, made_up_logits = (self.trainers.discriminator(each)[:, 0] for each in inputs)
            loss = discrimination_loss(logged_logits, made_up_logits, _LABEL_SMOOTHING)
            return loss, {"opt_db": loss}

        return self.trainers.of_players(players_loss, rate) | self.trainers.of_discriminator(discriminator_loss, rate)
