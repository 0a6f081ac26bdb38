import zlib

import numpy as np
import pytest
import tensorflow as tf

from ppo_db.compute.engine import Engine
from ppo_db.models.batch import Rows, Source

SEEDS = (5, 5 + 2**40)
SLICES, SIZE = 3, 2


def noise(kind, *, xla):
    """Draws noise for each seed and slice inside the loop over slices, as training does."""
    engine = Engine(xla=xla, slice_size=SIZE)

    def graph(seed):
        def of_slice(first, size):
            return getattr(Rows(Source(None, None, None, seed), first + tf.range(size)), kind)("name", 4)

        return engine.map(of_slice, SLICES * SIZE)

    draw = engine.compile(graph, xla=True)
    return np.reshape([draw(np.int64(seed)) for seed in SEEDS], (-1, SIZE, 4))


@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_under_xla_every_slice_and_every_seed_has_its_own_noise(kind):
    drawn = noise(kind, xla=True)
    assert len(np.unique(drawn)) == drawn.size


@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_without_xla_the_noise_follows_from_the_seed_the_slice_and_the_name(kind):
    draw = getattr(tf.random, f"stateless_{kind}")
    keys = [first * 2**32 + zlib.crc32(b"name") for first in range(0, SLICES * SIZE, SIZE)]
    expected = [draw((SIZE, 4), np.int64([seed, key])) for seed in SEEDS for key in keys]
    np.testing.assert_array_equal(noise(kind, xla=False), expected)
