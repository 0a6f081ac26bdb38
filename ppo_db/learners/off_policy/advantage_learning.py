"""Advantage learning and, with `persistent`, persistent advantage learning (Bellemare et al., 2016)."""

import tensorflow as tf

from ppo_db.learners.off_policy.q_learning import QLearning
from ppo_db.learners.off_policy.sequences import Outcomes
from ppo_db.maths.q_losses import action_gap, persistent_gap
from ppo_db.models.batch import Transitions


class AdvantageLearning(QLearning):
    """Lowers the target of a worse action further, so that errors in Q change the greedy action less often."""

    def targets(self, steps: Transitions[Outcomes], reached: tf.Tensor, next_q: tf.Tensor) -> tf.Tensor:
        only_legal, seen = self._policy.only_legal, steps.observations.scaled
        q = only_legal(seen, self.target.q(seen))
        if self.settings.persistent:
            gap = persistent_gap(q, only_legal(reached, next_q), steps.actions, steps.targets.window_discounts)
        else:
            gap = action_gap(q, steps.actions)
        return super().targets(steps, reached, next_q) - self.settings.action_gap * gap
