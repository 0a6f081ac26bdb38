"""Learners with a replay: one loop, and a short file for each rule."""
