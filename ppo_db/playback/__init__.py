"""Loads a saved agent and lets it play, for a score, a video or a dataset."""
