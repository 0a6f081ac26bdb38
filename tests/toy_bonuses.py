"""Plug-ins that tests can predict or that break the contract."""

import numpy as np
import tensorflow as tf

import ppo_db


class Constant(ppo_db.Bonus):
    def __init__(self, spec, settings, layers):
        super().__init__(spec, settings, layers)
        self.weight = layers.variable(1.0)

    def score(self, batch):
        return tf.ones(batch.size)

    def loss(self, batch):
        return ppo_db.BonusLoss(tf.square(self.weight))


class WrongShape(Constant):
    def score(self, batch):
        return tf.ones((batch.size, 1))


class NotANumber(Constant):
    def score(self, batch):
        return tf.fill([batch.size], float("nan"))


class TrainsWhileScoring(Constant):
    def score(self, batch):
        return tf.ones(batch.size) * self.weight.assign_add(0.0) + 0 * self.weight.assign(2.0)


class Diverges(Constant):
    """Its loss becomes NaN in the fifth epoch."""

    def __init__(self, spec, settings, layers):
        super().__init__(spec, settings, layers)
        self.fuse = layers.frozen().variable(3.5)

    def loss(self, batch):
        loss = tf.sqrt(self.fuse) * self.weight
        return ppo_db.BonusLoss(loss, {"fuse_loss": loss})

    def end_epoch(self):
        self.fuse.assign_sub(1.0)


class ReadsActions(Constant):
    def score(self, batch):
        return tf.cast(batch["actions"], tf.float32)


class ReadsNoise(Constant):
    """Breakout's top left corner is black, unless there is pixel noise."""

    def score(self, batch):
        return tf.reduce_mean(tf.cast(batch.next_observations.newest_frame[:, :4, :4], tf.float32), axis=(1, 2, 3))


class HoldsTheScreen(Constant):
    """Its latent is a coarse copy of the newest frame, noise and all."""

    def latent(self, batch):
        coarse = tf.image.resize(batch.observations.newest_frame, (10, 8), method="area")
        return {"mean": tf.reshape(coarse, (batch.size, -1))}


class HoldsThePaddle(Constant):
    """Its latent is the row of pixels in which Breakout's paddle moves."""

    def latent(self, batch):
        return {"mean": tf.cast(batch.observations.newest_frame[:, 76, ::3, 0], tf.float32)}


class NegativeCells(ppo_db.MemoryBonus):
    def score_play(self, play):
        play.cells = np.zeros(play.shape, int)
        return -np.ones(play.shape)


class Unfinished(ppo_db.Bonus):
    def score(self, batch):
        return tf.ones(batch.size)


class CountsInAnAttribute(ppo_db.MemoryBonus):
    rollouts = 0

    def score_play(self, play):
        self.rollouts += 1
        return np.full(play.shape, self.rollouts)


class RemembersAnObject(ppo_db.MemoryBonus):
    def score_play(self, play):
        play.lifelong["thing"] = object()
        return np.ones(play.shape)


class ScoresOneRow(ppo_db.MemoryBonus):
    def score_play(self, play):
        return np.ones(play.shape[1])


class ReadsAMissingKey(ScoresOneRow):
    info_keys = ("postion",)


class ComplainsLater(ppo_db.MemoryBonus):
    def score_play(self, play):
        play.lifelong["rollouts"] = play.lifelong.get("rollouts", 0) + 1
        if play.lifelong["rollouts"] == 4:
            raise ppo_db.UsageError("enough of this")
        return np.ones(play.shape)


class CountsCalls(Constant):
    calls = 0

    def score(self, batch):
        self.calls += 1
        return tf.ones(batch.size) / self.calls


class Random(Constant):
    def score(self, batch):
        return tf.random.uniform([batch.size])


class Typo(Constant):
    def score(self, batch):
        return tf.ones(batch.sise)


class PrivateNetwork(Constant):
    def __init__(self, spec, settings, layers):
        super().__init__(spec, settings, layers)
        self._net = layers.dense(spec.observation.shape[0], 1)

    def loss(self, batch):
        return ppo_db.BonusLoss(tf.reduce_mean(self._net(batch.observations.scaled)))


class PrivateAverage(Constant):
    def __init__(self, spec, settings, layers):
        super().__init__(spec, settings, layers)
        self._average = layers.frozen().variable(0.0)

    def end_epoch(self):
        self._average.assign_add(self.weight)
