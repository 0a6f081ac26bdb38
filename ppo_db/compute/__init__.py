"""Ranks, devices, graphs, seeds and signals: how a run meets the machine."""
