"""`ppo-db eval` and `ppo-db video`, on agents that are saved as they start."""

import ctypes.util
import json
import os
import sys

import cv2
import numpy as np
import pytest
from gymnasium.spaces import Box
from PIL import Image, ImageSequence

from ppo_db import Agent, configure, evaluate, load_agent
from ppo_db.config.environment import env_factory, env_spec
from ppo_db.playback.film import HEIGHT, WIDTH, pictures
from ppo_db.playback.formats import encode
from ppo_db.playback.headless import draw_without_display
from ppo_db.playback.recording import Recording, record, why_no_screen
from ppo_db.storage.archive import read_archive
from ppo_db.storage.model import SavedModel
from ppo_db_envs.gymnasium.spaces import observation_spec
from tests.analysis.synthetic import command, make_run
from tests.support import DATA


def saved_agent(path, **settings):
    folder = make_run(path, **settings)
    config = folder.read_config()
    spec = env_spec(config)
    SavedModel(config, spec, 300, Agent(config, spec).get_state()).write(folder.model)
    return folder


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return saved_agent(tmp_path_factory.mktemp("playback") / "cartpole", env="CartPole-v1", bonus="icm")


@pytest.fixture(scope="module")
def breakout(tmp_path_factory):
    return saved_agent(tmp_path_factory.mktemp("playback") / "breakout", preset="random", max_episode_steps=60)


def evaluation(folder, *flags):
    result = command("eval", folder.path, "--json", *flags)
    assert result.status == 0, result.err
    return json.loads(result.out)


def frames_of(path):
    video = cv2.VideoCapture(str(path))
    frames = []
    while (frame := video.read()[1]) is not None:
        frames.append(frame)
    return np.array(frames)


def test_eval_is_seeded_and_scores_whole_games(cartpole):
    result = evaluation(cartpole, "--episodes", 5)
    assert result["scores"] == result["lengths"]  # CartPole pays 1 a step.
    margin = 2.776445 * np.std(result["scores"], ddof=1) / np.sqrt(5)
    mean = np.mean(result["scores"])
    assert [result["low"], result["mean"], result["high"]] == pytest.approx([mean - margin, mean, mean + margin])
    assert evaluation(cartpole, "--episodes", 5) == result
    assert evaluation(cartpole, "--episodes", 5, "--seed", 1)["scores"] != result["scores"]
    assert evaluation(cartpole, "--episodes", 5, "--greedy")["scores"] != result["scores"]


def test_eval_plays_another_variant(breakout):
    result = evaluation(breakout, "--episodes", 4, "--variant", "sticky")
    agent = load_agent(breakout.path)
    sticky = env_factory(agent.config.model_copy(update={"sticky": True, "noop_max": 0}))
    assert (result["variant"], result["trained_variant"]) == ("sticky", "clean")
    assert result["scores"] == [episode.score for episode in evaluate(agent, 4, env=sticky)]
    assert result["scores"] != [episode.score for episode in evaluate(agent, 4)]


def test_a_recording_is_the_evaluated_episode_with_each_steps_bonus(cartpole):
    agent = load_agent(cartpole.path)
    recording = record(agent, agent.config, seed=3, greedy=False, most_steps=500, screens=False)
    assert sum(recording.rewards) == evaluate(agent, 1, seed=3)[0].score == len(recording.bonuses)
    seen = np.array(recording.frames)
    actions = (np.diff(seen[:, 1]) > 0).astype(np.int32)  # A push to the right speeds the cart up.
    np.testing.assert_allclose(recording.bonuses[:-1], agent.score(seen[:-1], actions, seen[1:]), rtol=1e-4)


def test_highlights_are_the_highest_steps_that_lie_apart():
    recording = Recording(15, None, bonuses=[0, 1, 8, 9, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 0])
    for step in range(20):
        recording.add_screen(np.full((210, 160, 3), step, np.uint8))
    highlights = recording.highlights()
    assert [(frame["step"], frame["bonus"], frame["image"].max()) for frame in highlights] == [(3, 9, 3), (15, 5, 15)]


@pytest.mark.parametrize(
    ("dtype", "values", "shown"),
    [
        (np.uint8, [0, 1, 4], [0, 1, 4]),
        (np.float32, [0, 0.2, 0.8], [0, 51, 204]),
        (np.float32, [-1, -0.6, 0.6], [0, 51, 204]),
        (np.float64, [0, 1, 200], [0, 1, 200]),
        (np.float32, [0, 0.001, 0.005], [0, 51, 255]),
        (np.float32, [-50, 150, 950], [0, 51, 255]),
        (np.float32, [np.nan, 1, 5], [0, 0, 255]),
        (np.uint16, [0, 13107, 65535], [0, 51, 255]),
        (bool, [0, 0, 1], [0, 0, 255]),
    ],
)
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_screens_of_any_range_share_one_scale(dtype, values, shown, channels):
    recording = Recording(15, None)
    for value in values[1:]:
        screen = np.full((2, 2, *channels), value, dtype)
        screen[0] = values[0]
        recording.add_screen(screen)
    colours = [recording.screen(0)[0, 0], recording.screen(0)[1, 0], recording.screen(1)[1, 0]]
    assert np.array(colours).tolist() == [[grey] * 3 for grey in shown]


@pytest.mark.parametrize(
    ("shape", "colour"),
    [((36, 36, 3), [0.2, 0.4, 0.8]), ((3, 36, 36), [[[0.2]], [[0.4]], [[0.8]]]), ((2, 36, 36, 3), [0.2, 0.4, 0.8])],
)
def test_a_float_observation_shows_in_its_colours(shape, colour):
    spec = observation_spec(Box(0, 1, shape))
    frames = [np.broadcast_to(np.float32(colour), shape).ravel()]
    (picture,) = pictures(Recording(15, spec, frames=frames, rewards=[0]))
    assert picture[100, 100].tolist() == [51, 102, 204]


@pytest.mark.parametrize(
    ("variables", "libraries", "chosen"),
    [
        ({}, ["EGL", "OSMesa"], "egl"),
        ({}, ["OSMesa"], "osmesa"),
        ({}, [], None),
        ({"DISPLAY": ":0"}, ["EGL"], None),
        ({"MUJOCO_GL": "osmesa"}, ["EGL"], "osmesa"),
    ],
)
def test_mujoco_gets_a_way_to_draw_with_no_display(monkeypatch, variables, libraries, chosen):
    monkeypatch.setattr(os, "environ", dict(variables))
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: name in libraries)
    draw_without_display()
    assert os.environ.get("MUJOCO_GL") == chosen


def test_mujoco_that_cannot_draw_names_its_variable(monkeypatch):
    pytest.importorskip("mujoco")
    config = configure(env="InvertedPendulum-v5")
    monkeypatch.setattr("gymnasium.envs.mujoco.MujocoEnv.render", lambda env: 1 / 0)
    assert "MUJOCO_GL is egl or osmesa" in why_no_screen(config)


def test_video_of_a_gymnasium_env(cartpole):
    assert command("video", cartpole.path, "--steps", 6).status == 0
    assert frames_of(cartpole.video()).shape == (6, HEIGHT, WIDTH, 3)
    assert read_archive(cartpole.highlights)["steps"] == 300


@pytest.mark.parametrize(("name", "fps", "stride"), [("a.gif", 15, 1), ("a.GIF", 100, 2), ("a.mp4", 15, 1)])
def test_other_formats_keep_the_pictures_and_their_pace(tmp_path, name, fps, stride):
    if name == "a.mp4":
        pytest.importorskip("av")
    shown = np.full((6, 32, 48, 3), (200, 40, 90), np.uint8)
    for step, picture in enumerate(shown):
        picture[:16, 8 * step : 8 * step + 8] = 0, 250, 30
    encode(tmp_path / name, iter(shown), (48, 32), fps)
    assert np.median(abs(frames_of(tmp_path / name)[..., ::-1] - np.int16(shown[::stride]))[:, :16], axis=1).max() < 30
    if name == "a.mp4":
        assert cv2.VideoCapture(str(tmp_path / name)).get(cv2.CAP_PROP_FPS) == fps
    else:
        with Image.open(tmp_path / name) as gif:
            assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 6000 / fps


def test_mp4_without_its_extra_gives_the_install_line(cartpole, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    result = command("video", cartpole.path, "--out", tmp_path / "a.mp4")
    assert (result.status, 'pip install ".[video]"' in result.err) == (2, True)


def test_video_shows_the_agents_noise_beside_the_clean_game(breakout):
    assert command("video", breakout.path, "--steps", 2, "--variant", "pixel").status == 0
    frame = frames_of(breakout.video("pixel"))[0]
    below_the_bricks = slice(200, 300)
    assert frame[below_the_bricks, 50:220].mean() < 5 < 15 < frame[below_the_bricks, 400:650].mean()
    assert not breakout.video().exists()


@pytest.mark.parametrize("name", ["eval", "video"])
def test_bad_input(name, cartpole, breakout, tmp_path):
    cases = {
        "is not a ppo-db run": [DATA / "original-run"],
        "no model yet": [make_run(tmp_path / "run").path],
        "only Atari games have variants": [cartpole.path, "--variant", "box"],
        "Did you mean pixel?": [breakout.path, "--variant", "pixels"],
        "at least 0": [cartpole.path, "--seed", "-1"],
    }
    for cause, arguments in cases.items():
        result = command(name, *arguments)
        assert (result.status, cause in result.err) == (2, True), result.err
