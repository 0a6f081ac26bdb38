"""Learners that take no env steps, and only read stored episodes."""
