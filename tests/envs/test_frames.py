"""The quick ways from a screen to a frame, against Pillow and OpenCV on the emulator's own RGB."""

import functools

import cv2
import numpy as np
import pytest
from PIL import Image

from ppo_db_envs import AtariEnv, AtariOptions, InProcessVecEnv
from ppo_db_envs.atari.frames import RESIZERS, triangle_frame
from ppo_db_envs.atari.palette import NTSC
from ppo_db_envs.atari.retouching import RETOUCHERS


def by_pillow(screen):
    grey = screen.astype(np.float32) @ np.float32([0.299, 0.587, 0.114])
    return np.array(Image.fromarray(grey).resize((84, 84), Image.Resampling.BILINEAR)).astype(np.uint8)


def by_opencv(screen):
    return cv2.resize(cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY), (84, 84), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("height", [210, 214, 250])
def test_the_triangle_filter_is_pillows_on_any_screen(height):
    screen = np.random.default_rng(height).integers(256, size=(height, 160, 3), dtype=np.uint8)
    screen[::2, :80] = 142  # A flat grey lies where rounding matters.
    np.testing.assert_array_equal(triangle_frame(screen), by_pillow(screen))


@pytest.mark.parametrize(("game", "resize"), [("Enduro", "triangle"), ("MsPacman", "triangle"), ("Seaquest", "area")])
def test_games_that_step_together_give_the_frames_of_whole_screens(game, resize, monkeypatch):
    factory = functools.partial(AtariEnv, game, AtariOptions(resize=resize, max_episode_steps=25))
    ours = InProcessVecEnv(factory, 2)
    # A game of an unusual size grabs whole RGB screens, and hands each to the resizer.
    monkeypatch.setattr("ppo_db_envs.atari.env.HEIGHT", 0)
    monkeypatch.setitem(RESIZERS, resize, {"triangle": by_pillow, "area": by_opencv}[resize])
    whole = InProcessVecEnv(factory, 2, spec=ours.spec)
    np.testing.assert_array_equal(ours.reset([0, 1]), whole.reset([0, 1]))
    for actions in np.random.default_rng(0).integers(ours.spec.action.size, size=(40, 2)):
        step, expected = ours.step(actions), whole.step(actions)
        np.testing.assert_array_equal(step.observations, expected.observations)
        np.testing.assert_array_equal(step.final_observations, expected.final_observations)


@pytest.mark.parametrize(("resize", "reference"), [("triangle", by_pillow), ("area", by_opencv)])
def test_any_number_of_changed_rows_gives_the_frames_of_whole_screens(resize, reference):
    rng, retoucher = np.random.default_rng(0), RETOUCHERS[resize](8)
    for share in (0.9, 0.5, 0.02, 0):
        changed = rng.random((8, 210)) < share
        retoucher.screens[:, changed] = 2 * rng.integers(128, size=(2, changed.sum(), 160))
        retoucher.outdated.update(range(8))
        for game, screen in enumerate(NTSC[retoucher.screens].max(axis=0)):
            np.testing.assert_array_equal(retoucher.frame(game), reference(screen))


@pytest.mark.parametrize(("resize", "reference"), [("triangle", by_pillow), ("area", by_opencv)])
def test_one_changed_pixel_in_any_column_and_row_gives_the_frame_of_the_whole_screen(resize, reference):
    rng, retoucher = np.random.default_rng(0), RETOUCHERS[resize](2)
    retoucher.screens[:] = 6  # A flat grey lies where rounding matters.
    for row, column in zip(rng.permutation(210), np.resize(rng.permutation(160), 210), strict=True):
        retoucher.screens[rng.integers(2), 1, row, column] = 14
        retoucher.outdated.add(1)
        np.testing.assert_array_equal(retoucher.frame(1), reference(NTSC[retoucher.screens[:, 1]].max(axis=0)))


def test_the_rendered_screen_is_the_one_behind_the_frame():
    env = AtariEnv("Breakout", render_mode="rgb_array")
    env.reset(seed=0)
    frame = env.step(1)[0][..., -1]
    env.render()[:] = 0  # The caller gets a copy.
    np.testing.assert_array_equal(frame, by_pillow(env.render()))
