"""Checks on a few observations, before training starts, that a plug-in keeps the contract in docs/plugins.md."""

from ppo_db.plugin_checks.bonus import check_agent_bonus, check_bonus
from ppo_db.plugin_checks.network import check_agent_network, check_network

__all__ = ["check_agent_bonus", "check_agent_network", "check_bonus", "check_network"]
