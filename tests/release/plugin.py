"""A plug-in as a user of 0.1.0 could write it. Its settings and columns take names that were free then."""

import tensorflow as tf

import ppo_db


class SquatterSettings(ppo_db.Settings):
    hidden: int = 4
    batch_size: int = 1
    tau: float = 0.5
    episodic: bool = False
    info_keys: int | None = None


class Squatter(ppo_db.Bonus):
    Settings = SquatterSettings

    def __init__(self, spec, settings, layers):
        super().__init__(spec, settings, layers)
        self.memory = layers.dense(spec.observation.shape[0] + spec.action.size, settings.hidden)
        self.output = layers.dense(settings.hidden, spec.observation.shape[0])

    def score(self, batch):
        guess = self.output(tf.tanh(self.memory(batch.observations.scaled, batch.action_vectors)))
        error = tf.reduce_mean(tf.square(guess - batch.next_observations.scaled), axis=1)
        return error * self.settings.tau + self.settings.batch_size * self.settings.episodic

    def loss(self, batch):
        error = tf.reduce_mean(self.score(batch))
        targets = tf.reduce_mean(batch["advantages"] + batch["game_returns"] + batch["returns"][:, 0])
        return ppo_db.BonusLoss(error, {"coverage": error, "ev_bonus": targets})


class ReplaySquatter(Squatter):
    """The same for a learner that estimates no advantages."""

    def loss(self, batch):
        error = tf.reduce_mean(self.score(batch))
        return ppo_db.BonusLoss(error, {"epsilon": error})
