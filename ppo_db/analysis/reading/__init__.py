"""Finds run folders and reads their logs, whether ppo-db or another library wrote them."""
