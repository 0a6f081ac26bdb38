import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from ppo_db_envs.atari.noise import add_box_noise, add_pixel_noise, noise_table

SEEDS = st.integers(0, 2**32)


def test_the_table_gives_each_byte_the_normal_distributions_probability():
    levels = np.arange(1, 1000)
    exact = np.bincount(levels % 256, np.diff(norm.cdf(np.arange(1, 1001), scale=80)))
    exact[0] += norm.cdf(1, scale=80)
    assert np.abs(np.bincount(noise_table(80.0, 0.0)) / 2**16 - exact).max() < 2 / 2**16


@given(SEEDS)
def test_pixel_noise_touches_only_what_is_black(seed):
    rng = np.random.default_rng(seed)
    frame = rng.integers(2, size=(210, 160, 3), dtype=np.uint8) * 200
    noisy = add_pixel_noise(frame, rng)
    assert (noisy[frame > 0] == 200).all()
    assert 0.48 < (noisy[frame == 0] > 0).mean() < 0.51


@given(SEEDS)
def test_box_noise_fills_3_to_12_whole_cells_and_wraps(seed):
    noisy = add_box_noise(np.zeros((210, 160, 3), np.uint8), np.random.default_rng(seed))
    changed = (noisy[:200] > 0).reshape(10, 20, 8, 60).mean(axis=(1, 3))
    assert 3 <= (changed > 0).sum() <= 12
    assert changed[changed > 0].min() > 0.95
    assert not noisy[200:].any()
