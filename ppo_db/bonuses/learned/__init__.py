"""Rewards that are learned from demonstrations: GAIL and its relatives."""
