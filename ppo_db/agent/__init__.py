"""An agent is a policy, its exploration bonus, and the input scaling that the two share."""

from ppo_db.agent.agent import Agent
from ppo_db.agent.loading import agent_of, guest_agent, load_agent

__all__ = ["Agent", "agent_of", "guest_agent", "load_agent"]
