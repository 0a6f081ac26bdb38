"""Draws learning curves, and maps of the positions that agents visited."""
