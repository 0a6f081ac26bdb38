"""Random play has no likeliest action, so it stays uniform when greedy actions are asked for."""

import json

import minari
import numpy as np
import pytest

import ppo_db
from ppo_db.cli.main import main
from tests.elsewhere.test_export import saved


@pytest.fixture
def source(tmp_path):
    return str(saved(tmp_path / "model.npz", env="CartPole-v1", preset="random"))


def test_eval_and_export_score_as_random_play_does(source, tmp_path, capsys):
    assert main(["eval", source, "--greedy", "--episodes", "200", "--json"]) == 0
    score = json.loads(capsys.readouterr().out)
    assert 19 < score["mean"] < 26 and not score["greedy"]  # Uniform play scores 22.2, and one repeated action 9.4.
    assert main(["export", source, "--greedy", "--episodes", "200", "--out", str(tmp_path / "out")]) == 0
    assert json.loads((tmp_path / "out/score.json").read_text())["scores"] == score["scores"]
    agent = ppo_db.load_agent(source)
    assert [episode.score for episode in ppo_db.evaluate(agent, 200, greedy=True)] == score["scores"]


def test_a_recording_and_predict_take_each_action_half_the_time(source, tmp_path):
    assert main(["record", source, "--greedy", "--out", str(tmp_path / "data")]) == 0
    recorded = [episode.actions for episode in minari.MinariDataset(tmp_path / "data/data")]
    agent = ppo_db.load_agent(source)
    predicted = [agent.predict(np.zeros(4), deterministic=True)[0] for _ in range(400)]
    assert 0.4 < np.concatenate(recorded).mean() < 0.6 and 0.4 < np.mean(predicted) < 0.6
