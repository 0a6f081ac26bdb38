"""Recording and reading Minari datasets, and refusing those that a run cannot learn from."""

import json
import shutil

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.environment import env_spec
from ppo_db.datasets.reading import read_demonstrations
from ppo_db_envs.gymnasium.spaces import ObservationCodec
from tests.elsewhere.test_export import SPACES, saved
from tests.imitation.datasets import dataset, without_actions
from tests.support import DATA, flags
from tests.toys import AnySpaces


def read(demos, env, **settings):
    config = ppo_db.configure(env=env, demos=demos, **settings or {"algo": "bc"})
    return read_demonstrations(config, env_spec(config, env))


def test_minari_loads_a_recording_and_its_env_replays_it(tmp_path, monkeypatch, capsys):
    runs = [saved(tmp_path / f"{seed}.npz", env="Pendulum-v1", max_episode_steps=9, seed=seed) for seed in (1, 2)]
    assert main(["record", *map(str, runs), "--episodes", "2", "--out", str(tmp_path / "data/swing-v0")]) == 0
    assert capsys.readouterr().out.count("2 episodes, 18 steps") == 2
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "data"))
    loaded = minari.load_dataset("swing-v0")
    env, seeds = (
        loaded.recover_environment(),
        [about["seed"] for about in loaded.storage.get_episode_metadata(range(4))],
    )
    assert len(set(seeds)) == loaded.total_episodes == 4
    for episode, seed in zip(loaded, seeds, strict=True):
        first, steps = env.reset(seed=seed)[0], [env.step(action) for action in episode.actions]
        np.testing.assert_array_equal(episode.observations, [first, *(step[0] for step in steps)])
        ends = episode.rewards, episode.terminations, episode.truncations
        assert list(zip(*ends, strict=True)) == [step[1:4] for step in steps]
    assert (
        read("swing-v0", "Pendulum-v1").fingerprint == read(tmp_path / "data/swing-v0/data", "Pendulum-v1").fingerprint
    )

    assert main(["record", str(runs[0]), "--out", str(tmp_path / "data/swing-v0")]) == 2
    assert "already exists" in capsys.readouterr().err
    moon = saved(tmp_path / "moon.npz", env="Pendulum-v1", env_kwargs={"g": 1.6})
    assert main(["record", str(runs[0]), str(moon), "--out", str(tmp_path / "data/both")]) == 2
    assert "has another env_kwargs" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["swing-v0"]


def test_cloning_learns_from_what_minaris_own_collector_wrote(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(DATA / "minari"))
    run = ppo_db.train(
        tmp_path, env="CartPole-v1", algo="bc", demos="balance-v0", num_timesteps=25_600, eval_episodes=2
    )
    assert ppo_db.load_runs(run).summary.score[0] > 200


@pytest.mark.parametrize("name", SPACES)
def test_any_spaces_come_back_as_the_networks_take_them(name, tmp_path):
    def factory():
        return AnySpaces(*SPACES[name])

    played = []
    demos = dataset(tmp_path / "a dataset", factory(), episodes=2, steps=3, edit=lambda e: played.append(e) or e)
    data = read(demos, factory)
    seen = [list(map(ObservationCodec(SPACES[name][0]).encode, episode.observations)) for episode in played]
    np.testing.assert_array_equal(data.pairs(range(6)), [each[t : t + 2] for each in seen for t in range(3)])
    lowest = getattr(SPACES[name][1], "start", 0)
    taken = [np.ravel(action - lowest) for episode in played for action in episode.actions]
    np.testing.assert_array_equal(data.actions.reshape(6, -1), np.float32(taken))


@pytest.mark.parametrize("env", ["Breakout", "MiniGrid-Empty-5x5-v0"])
def test_frames_are_exact_and_kept_once_and_a_mission_is_dropped(env, tmp_path):
    source = saved(tmp_path / "model.npz", env=env, hidden="8")
    assert main(["record", str(source), "--episodes", "1", "--max-steps", "9", "--out", str(tmp_path / "data")]) == 0
    data, (episode,) = read(tmp_path / "data", env), minari.MinariDataset(tmp_path / "data/data")
    assert len(data.store.frames) <= 10 and data.terminated == [False]
    if env == "Breakout":
        np.testing.assert_array_equal(data.pairs(range(9))[:, 1], episode.observations[1:])


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    dataset(root / "good", "Pendulum-v1")
    dataset(root / "empty", "Pendulum-v1", episodes=0)
    dataset(root / "no-actions", "Pendulum-v1", edit=without_actions)
    dataset(root / "no-rewards", "Pendulum-v1", edit=lambda episode: episode._replace(rewards=[0.0] * 12))
    dataset(root / "short", "Pendulum-v1", edit=lambda episode: episode._replace(observations=episode.observations[1:]))
    dataset(root / "other-actions", AnySpaces(gymnasium.make("Pendulum-v1").observation_space, spaces.Box(-1, 1, (1,))))
    for name in ("cut", "no-file", "bad-json", "no-spaces", "huge"):
        shutil.copytree(root / "good", root / name)
    (root / "cut/data/main_data.hdf5").write_bytes((root / "good/data/main_data.hdf5").read_bytes()[:5000])
    (root / "no-file/data/main_data.hdf5").unlink()
    (root / "bad-json/data/metadata.json").write_text("{")
    about = json.loads((root / "good/data/metadata.json").read_text())
    (root / "huge/data/metadata.json").write_text(json.dumps(about | {"total_steps": 10**12}))
    del about["action_space"]
    (root / "no-spaces/data/metadata.json").write_text(json.dumps(about))
    return root


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"demos": "missing"}, "there is no dataset missing"),
        ({"demos": "."}, "is not a Minari dataset"),
        ({"demos": "empty"}, "is empty"),
        ({"demos": "cut"}, "is damaged"),
        ({"demos": "no-file"}, "is damaged"),
        ({"demos": "bad-json"}, "is damaged"),
        ({"demos": "short"}, "has 12 steps, but not 13 observations"),
        ({"demos": "no-spaces"}, "does not state its spaces"),
        ({"demos": "huge"}, "need 24,000.0 GB"),
        ({"env": "CartPole-v1"}, "Give --env Pendulum-v1, on which it was recorded"),
        ({"demos": "other-actions"}, "its actions are Box(-1.0, 1.0"),
        ({"demos": "no-actions", "algo": "ppo", "bonus": "gail"}, "--reward_inputs state"),
        ({"demos": "no-rewards", "algo": "bail"}, "rewards of no-rewards are missing or all 0"),
        ({"demos": ""}, "bc learns from stored episodes. Give --demos"),
        ({"algo": "sac"}, "neither sac nor the bonus none reads demos"),
        ({"bonus": "rnd"}, "no bonus can pay it"),
        ({"int_coeff": 1}, "int_coeff is a setting of the algo"),
        ({"env": "Pong", "algo": "magail"}, "takes only vectors"),
    ],
    ids=str,
)
def test_bad_input_gets_status_2_and_the_cause(settings, message, folders, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(folders)
    settings = {"env": "Pendulum-v1", "algo": "bc", "demos": "good", "out": tmp_path / "run"} | settings
    assert main(["train", *flags(**settings)]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["no-actions", "other-actions"])
def test_states_alone_need_no_actions(name, folders):
    assert len(read(folders / name, "Pendulum-v1", bonus="gail", reward_inputs="state")) == 72


def test_whole_episodes_are_held_out(folders):
    trained, held_out = read(folders / "good", "Pendulum-v1").split(np.random.default_rng(0), 0.4)
    assert (len(trained), len(held_out), len(set(held_out // 12))) == (48, 24, 2)
