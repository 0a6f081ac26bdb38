"""Envs with several agents, through PettingZoo's parallel interface."""
