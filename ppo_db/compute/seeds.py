"""Derives all randomness from the run's seed, so that a checkpoint need not store the learner's generators."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, *keys: int) -> np.random.Generator:
    """Returns an independent random stream for each purpose and each tuple of keys, such as (rank, update)."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *keys)))


def draw_seed(rng: np.random.Generator) -> np.int64:
    return np.int64(rng.integers(2**63))


def env_seeds(seed: int, purpose: str, count: int, first: int = 0) -> list[int]:
    return [int(draw_seed(generator(seed, purpose, index))) for index in range(first, first + count)]
