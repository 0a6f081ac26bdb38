"""Proximal policy optimisation (Schulman et al., 2017)."""

from statistics import fmean

import tensorflow as tf

from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.on_policy.update_rule import PolicyTerms, UpdateRule
from ppo_db.maths.policy_losses import clipped_surrogate
from ppo_db.models.layers import float32


class Ppo(UpdateRule):
    """Trains for several epochs on one rollout. Clipping the probability ratio keeps the policy near the old one."""

    def policy_loss(self, terms: PolicyTerms, remaining: tf.Tensor) -> Metrics:
        surrogate = clipped_surrogate(terms.log_ratios, terms.advantages, self.config.clip_range * remaining)
        return {
            "opt_pg": tf.reduce_mean(surrogate.losses),
            "opt_clipfrac": tf.reduce_mean(float32(surrogate.clip_lowers_loss)),
            "opt_ratio_clipfrac": tf.reduce_mean(float32(surrogate.ratio_is_clipped)),
        }

    def stops_early(self, epoch: list[dict[str, float]]) -> bool:
        limit = self.config.target_kl
        return limit > 0 and fmean(step["opt_approxkl"] for step in epoch) > limit
