"""Adapts any Gymnasium env, so that it gives plain arrays and can be saved and restored."""
