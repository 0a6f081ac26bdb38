"""Learners that are made of several PPO agents: teams, and a manager with its worker."""
