"""Advantage actor-critic (Mnih et al., 2016), in its synchronous form."""

from ppo_db.learners.on_policy.update_rule import UpdateRule


class A2c(UpdateRule):
    """A2C is the base rule unchanged. Its default settings make an update one gradient step on a short rollout."""
