"""Atari games: the emulator, its screens, and the frames that the agent sees."""
