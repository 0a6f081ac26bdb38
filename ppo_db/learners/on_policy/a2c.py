"""Advantage actor-critic (Mnih et al., 2016), in its synchronous form."""

from ppo_db.learners.on_policy.update_rule import UpdateRule


class A2c(UpdateRule):
    """The plain rule. Its row in the table of algorithms makes that one gradient step on a short rollout."""
