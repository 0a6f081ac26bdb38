import base64
import json
import shutil

import numpy as np
import pytest

import ppo_db
from ppo_db.audit.draws import CleanEpisode, Scores, measure_draws, play_clean
from ppo_db.audit.figures import summarise
from ppo_db.audit.probes import held_out_r2, probe
from ppo_db.audit.saliency import changes_by_patch
from ppo_db.cli.main import main
from ppo_db.compute.seeds import env_seeds
from ppo_db_envs import AtariEnv, AtariOptions
from ppo_db_envs.atari.players import POSITION_BYTES, player_position
from tests.release.folders import STORED_RUNS
from tests.support import TINY_ATARI

KNOWN = ("HoldsTheScreen", "HoldsThePaddle")
STEPS_PER_UPDATE = TINY_ATARI["envs_per_process"] * TINY_ATARI["nsteps_per_seg"]


def test_the_figures_against_numbers_worked_on_paper():
    episodes = [Scores(np.array([1.0]), np.array([[1.0], [3.0]])), Scores(np.array([4.0]), np.array([[5.0], [7.0]]))]
    figures = summarise(episodes, seed=0)
    assert figures["noise_share"]["value"] == pytest.approx(2 / (20 / 3))
    assert figures["mean_shift"] == {"value": 1.5, "low": None, "high": None}
    # Of six resampled episodes, none has the lower shift with a chance of 1.6%, and at most one with 10.9%.
    assert summarise(episodes * 3, seed=0)["mean_shift"] == pytest.approx({"value": 1.5, "low": 7 / 6, "high": 11 / 6})
    assert figures["rank_correlation"]["value"] == pytest.approx(2 / 5**0.5)


@pytest.mark.parametrize("padding", ["repeat", "zeros"])
def test_the_clean_stacks_are_those_of_training(padding):
    options, stores = AtariOptions(stack_padding=padding), []
    (episode,) = play_clean("Pong", 1, 6, seed=0)
    measure_draws(lambda store, actions, infos: stores.append(store) or {}, options, [episode], "box", 2, seed=0)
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
    assert main(["audit", *runs, "--noise", "pixel", "--episodes", "5", "--steps", "32", "--draws", "4", "--json"]) == 0
    ignores, reads = json.loads(capsys.readouterr().out)
    assert (ignores["noise_share"]["high"], ignores["mean_shift"]["value"]) == (0, 0)
    assert ignores["rank_correlation"]["value"] == pytest.approx(1)
    assert reads["noise_share"]["value"] == pytest.approx(1, abs=0.1)
    assert reads["mean_shift"]["low"] > 20
    assert (ignores["probes"], ignores["kl"]) == (None, None)
    assert json.loads((tmp_path / "ReadsNoise/audit-pixel.json").read_text()).items() <= reads.items()


def test_a_run_without_a_bonus_is_refused(capsys):
    assert main(["audit", str(STORED_RUNS / "ppo")]) == 2
    assert "ppo has no bonus" in capsys.readouterr().err


def test_a_probe_is_scored_on_episodes_that_it_was_not_fitted_on():
    inputs = [np.array([[-1.0], [1.0]])] * 2
    # The smallest ridge shrinks a slope of 1 to 1 / 1.01, and the largest to 1 / 101.
    assert held_out_r2(inputs, inputs) == pytest.approx(1 - (0.01 / 1.01) ** 2)
    assert held_out_r2(inputs, [inputs[0], -inputs[0]]) == pytest.approx(1 - (102 / 101) ** 2)
    assert held_out_r2(inputs, [np.ones((2, 1))] * 2) is None
    assert held_out_r2(inputs, [np.ones((2, 0))] * 2) is None


def test_a_probe_does_not_overfit_a_wide_latent_whose_dimensions_are_seldom_active():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(10, 40, 300))
    inputs[1:, :, :100] *= 1e-3  # Only the first episode uses these dimensions.
    assert held_out_r2(inputs, rng.normal(size=(10, 40, 2))) == pytest.approx(0, abs=0.02)
    assert held_out_r2(inputs, inputs[..., -1:]) > 0.9


@pytest.mark.parametrize("draws", [2, 4])
def test_a_latent_that_is_the_noise_itself_has_an_r2_of_1(draws):
    noise = [Scores(np.zeros((500, 3)), one) for one in np.random.default_rng(0).normal(size=(5, draws, 500, 3))]
    episodes = [CleanEpisode(None, None, [], np.zeros((500, 0)))] * 5
    assert probe(noise, noise, episodes, seed=0)["noise"] == pytest.approx({"r2": 1, "shuffled": 0}, abs=0.03)


def test_the_probes_find_what_a_latent_is_known_to_hold_and_nothing_in_shuffled_labels(tmp_path, capsys):
    settings = TINY_ATARI | {"network": "mlp", "hidden": "4", "eager": True, "num_timesteps": 1, "quiet": True}
    for name in KNOWN:
        ppo_db.train(tmp_path / name, **settings, bonus=f"tests.toy_bonuses:{name}")
    shutil.copytree(STORED_RUNS / "ppo", tmp_path / "without-a-bonus")  # A folder's audit passes over such a run.
    assert main(["audit", str(tmp_path), "--episodes", "5", "--steps", "80", "--draws", "3", "--json"]) == 0
    paddle, screen = (result["probes"] for result in json.loads(capsys.readouterr().out))
    assert screen["noise"]["r2"] > 0.5 and paddle["noise"]["r2"] < 0.1
    assert paddle["position_clean"]["r2"] > 0.9
    assert all(one["shuffled"] < 0.02 for probes in (screen, paddle) for one in probes.values())


def test_the_bottlenecks_latent_gives_its_bonus_and_is_audited_over_kept_models(tmp_path, capsys):
    keeping = {"save_period": True, "save_freq": 1, "num_timesteps": 2 * STEPS_PER_UPDATE, "quiet": True}
    folder = ppo_db.train(tmp_path / "run", **TINY_ATARI | keeping, bonus="db").folder
    agent, actions = ppo_db.load_agent(folder), np.array([0, 3, 3])
    seen = np.random.default_rng(0).integers(256, size=(2, 84, 84, 4), dtype=np.uint8)[[0, 0, 1]]
    latent = agent.latent(seen, actions)
    assert latent.mean.shape == latent.std.shape == (3, 128) and len(np.unique(latent.mean, axis=0)) == 3
    np.testing.assert_allclose(latent.kl.sum(axis=1), agent.score(seen, actions, seen), rtol=1e-4)
    with pytest.raises(ppo_db.UsageError, match="empty"):
        agent.latent(seen[:0], actions[:0])

    assert main(["audit", str(folder), "--episodes", "2", "--steps", "8", "--draws", "2", "--history"]) == 0
    assert "128 dimensions" in capsys.readouterr().out
    result = json.loads((folder / "audit-box.json").read_text())
    assert sum(result["kl"]["clean"]) == pytest.approx(result["clean_mean"], rel=1e-4)
    untrained, *_, earlier, latest = result["history"]
    assert untrained == result["untrained"] and untrained["clean_mean"] != earlier["clean_mean"]
    assert (earlier["steps"], latest["steps"]) == (STEPS_PER_UPDATE, 2 * STEPS_PER_UPDATE)
    assert earlier["clean_mean"] != latest["clean_mean"] == result["clean_mean"]
    assert main(["report", str(folder), "--out", str(tmp_path / "report.html")]) == 0
    assert base64.b64encode((folder / "audit-box.png").read_bytes()) in (tmp_path / "report.html").read_bytes()

    shutil.rmtree(folder / "models")
    assert main(["audit", str(folder), "--history"]) == 2
    assert "--save_period" in capsys.readouterr().err


def test_a_latent_needs_a_bonus_that_has_one():
    agent = ppo_db.load_agent(STORED_RUNS / "ppo")
    with pytest.raises(ppo_db.UsageError, match="shows no latent"):
        agent.latent(np.zeros((1, *agent.spec.observation.shape)), [0])


def test_the_picture_marks_the_one_patch_that_a_bonus_reads():
    def score(observations, actions, next_observations):
        return next_observations[:, 20, 45, -1] * 1.0

    changes = changes_by_patch(score, np.full((5, 84, 84), 9, np.uint8), 0, np.full((84, 84), 2))
    assert (np.argwhere(changes).tolist(), changes.max()) == ([[3, 7]], 7)


@pytest.mark.exhaustive
@pytest.mark.parametrize("rom", POSITION_BYTES)
def test_the_joystick_moves_each_byte_of_the_players_position(rom):
    env, rng = AtariEnv(rom), np.random.default_rng(0)
    env.reset(seed=0)
    pushes, moves = [], []
    for action in rng.integers(env.action_space.n, size=130):
        before, stick = player_position(rom, env.ale.getRAM().tobytes()), env.get_action_meanings()[action]
        if any(env.step(action)[2] for _ in range(6)):
            env.reset()
            continue
        moves.append(np.sign(np.subtract(player_position(rom, env.ale.getRAM().tobytes()), before)))
        pushes.append([("RIGHT" in stick) - ("LEFT" in stick), ("DOWN" in stick) - ("UP" in stick)])
    cosines = (
        np.transpose(pushes) @ moves / (np.outer(*(np.linalg.norm(one, axis=0) for one in (pushes, moves))) + 1e-9)
    )
    assert (np.abs(cosines).max(axis=0) > 0.3).all()
