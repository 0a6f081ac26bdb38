"""Uniform random play, which is the baseline in comparisons."""

import numpy as np

from ppo_db.learners.common.epochs import Trained
from ppo_db.learners.on_policy.update_rule import UpdateRule
from ppo_db.models.batch import RolloutTensors


class NoUpdate(UpdateRule):
    minibatches_train_actor = False

    def __call__(self, tensors: RolloutTensors, rng: np.random.Generator, remaining: float) -> Trained:
        return Trained({}, {})
