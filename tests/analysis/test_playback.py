"""`ppo-db eval` and `ppo-db video`, on agents that are saved as they start."""

import json

import cv2
import numpy as np
import pytest

from ppo_db import Agent, evaluate, load_agent
from ppo_db.config.environment import env_factory
from ppo_db.config.resolve import env_spec
from ppo_db.playback.film import HEIGHT, WIDTH
from ppo_db.playback.recording import Recording, record
from ppo_db.runs.archive import read_archive
from ppo_db.runs.model import SavedModel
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
    sticky = env_factory(agent.config.model_copy(update={"sticky": True}))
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
    screens = [cv2.imencode(".png", np.full((210, 160, 3), step, np.uint8))[1] for step in range(20)]
    bonuses = [0, 1, 8, 9, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 0]
    highlights = Recording(15, screens, bonuses=bonuses).highlights()
    assert [(frame["step"], frame["bonus"], frame["image"].max()) for frame in highlights] == [(3, 9, 3), (15, 5, 15)]


def test_video_of_a_gymnasium_env(cartpole):
    assert command("video", cartpole.path, "--steps", 6).status == 0
    assert frames_of(cartpole.video()).shape == (6, HEIGHT, WIDTH, 3)
    assert read_archive(cartpole.highlights)["steps"] == 300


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
