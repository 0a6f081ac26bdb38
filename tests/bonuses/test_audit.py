import json

import numpy as np
import pytest

import ppo_db
from ppo_db.audit.draws import Scores, play_clean, score_draws
from ppo_db.audit.figures import summarise
from ppo_db.cli.main import main
from ppo_db.compute.seeds import env_seeds
from ppo_db_envs import AtariEnv, AtariOptions
from tests.release.folders import STORED_RUNS
from tests.support import TINY_ATARI


def test_the_figures_against_numbers_worked_on_paper():
    episodes = [Scores(np.array([1.0]), np.array([[1.0], [3.0]])), Scores(np.array([4.0]), np.array([[5.0], [7.0]]))]
    figures = summarise(episodes, seed=0)
    assert figures["noise_share"]["value"] == pytest.approx(2 / (20 / 3))
    assert figures["mean_shift"] == {"value": 1.5, "low": 1, "high": 2}
    assert figures["rank_correlation"]["value"] == pytest.approx(2 / 5**0.5)


@pytest.mark.parametrize("padding", ["repeat", "zeros"])
def test_the_clean_stacks_are_those_of_training(padding):
    options, stores = AtariOptions(stack_padding=padding), []
    (episode,) = play_clean("Pong", 1, 6, seed=0)
    score_draws(lambda store, actions, infos: stores.append(store) or actions, options, [episode], "box", 2, seed=0)
    env = AtariEnv("Pong", options)
    shown = [env.reset(seed=env_seeds(0, "audit envs", 1)[0])[0], *(env.step(action)[0] for action in episode.actions)]
    np.testing.assert_array_equal([stores[0].observations(time)[0] for time in range(7)], shown)


def test_the_share_is_0_for_a_bonus_that_ignores_noise_and_1_for_one_that_reads_only_noise(tmp_path, capsys):
    runs = [str(tmp_path / name) for name in ("ReadsActions", "ReadsNoise")]
    for folder in runs:
        bonus = f"tests.toy_bonuses:{folder.rpartition('/')[2]}"
        ppo_db.train(
            folder, **TINY_ATARI, bonus=bonus, network="mlp", hidden="4", eager=True, num_timesteps=1, quiet=True
        )
    assert main(["audit", *runs, "--noise", "pixel", "--episodes", "4", "--steps", "40", "--draws", "4", "--json"]) == 0
    ignores, reads = json.loads(capsys.readouterr().out)
    assert (ignores["noise_share"]["high"], ignores["mean_shift"]["value"]) == (0, 0)
    assert ignores["rank_correlation"]["value"] == pytest.approx(1)
    assert reads["noise_share"]["value"] == pytest.approx(1, abs=0.1)
    assert reads["mean_shift"]["low"] > 20
    assert json.loads((tmp_path / "ReadsNoise/audit-pixel.json").read_text()).items() <= reads.items()


def test_a_run_without_a_bonus_is_refused(capsys):
    assert main(["audit", str(STORED_RUNS / "ppo")]) == 2
    assert "ppo has no bonus" in capsys.readouterr().err
