"""Whole runs on stored episodes: resuming, cloning, BAIL's choice of steps, and the learned env."""

import shutil

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
import tomli_w
from gymnasium.utils.env_checker import check_env

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.environment import env_spec
from ppo_db.datasets.demonstrations import Demonstrations, StoredEpisode
from ppo_db.learners.offline.bail import best_steps, completed_returns
from ppo_db.learners.offline.envelope import Envelope
from ppo_db.storage.model import SavedModel
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from ppo_db_envs.spec import ObservationSpec
from tests.bonuses.sweeps import sweep
from tests.imitation.datasets import dataset, follow_the_cue
from tests.support import TINY_CARTPOLE, TINY_REPLAY, assert_documented, assert_same_run, read_rows, rewound

PENDULUM = {"env": "Pendulum-v1", "max_episode_steps": 11}
OFFLINE = PENDULUM | {"batch_size": 8, "rounds_per_update": 3, "held_out": 0.2, "eval_episodes": 2, "hidden": "8"}
RESUMED = {
    "gail": TINY_CARTPOLE | PENDULUM | {"bonus": "gail", "gradient_penalty": 1, "nsteps_per_seg": 12},
    "sac+gmmil": TINY_REPLAY | PENDULUM | {"algo": "sac", "bonus": "gmmil", "reference_steps": 5, "hidden": "8"},
    "sac+learned-kernel": TINY_REPLAY | PENDULUM | {"algo": "sac", "bonus": "learned-kernel", "reference_steps": 5},
    "bail": OFFLINE | {"algo": "bail"},
    "magail": OFFLINE | {"algo": "magail", "horizon": 2, "batch_size": 4},
}


@pytest.fixture(scope="module")
def swings(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("data") / "swings", "Pendulum-v1", steps=40, episodes=10)


@pytest.mark.parametrize("method", sweep(RESUMED, quick=["sac+gmmil", "bail", "magail"]))
def test_a_run_resumes_exactly_from_a_moved_dataset_and_not_from_a_changed_one(method, swings, tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_db.learners.offline.envelope._MOST_VALIDATIONS", 1)
    whole, broken, moved = tmp_path / "whole", tmp_path / "broken", shutil.copytree(swings, tmp_path / "moved")
    ppo_db.train(whole, **RESUMED[method], demos=swings, num_timesteps=96, checkpoint_every=2)
    other = dataset(tmp_path / "other", "Pendulum-v1")
    with pytest.raises(ppo_db.UsageError, match=r"not those that .* began with"):
        ppo_db.train(rewound(whole, broken), resume=True, demos=other)
    ppo_db.train(broken, resume=True, demos=moved)
    assert_same_run(whole, broken)
    assert_documented(broken)
    (summary,) = ppo_db.load_runs(broken).summary.to_dict("records")
    assert summary["method"] == method and summary["score"] < 0


def test_a_study_refuses_a_dataset_that_has_changed_since_its_runs(swings, tmp_path):
    demos, file = shutil.copytree(swings, tmp_path / "demos"), tmp_path / "study.toml"
    settings = OFFLINE | {"algo": "bc", "demos": str(demos), "num_timesteps": 24}
    file.write_text(tomli_w.dumps({"games": [settings.pop("env")], "bonuses": ["none"], "settings": settings}))
    (task,) = plan_tasks(read_study(str(file)), tmp_path / "out")
    assert main(["train", *task.train_arguments()]) == 0
    assert plan_tasks(read_study(str(file)), tmp_path / "out")[0].is_finished()
    shutil.rmtree(demos)
    dataset(demos, "Pendulum-v1")
    with pytest.raises(ppo_db.UsageError, match="are not those"):
        plan_tasks(read_study(str(file)), tmp_path / "out")


def test_no_preset_lets_the_envs_reward_into_imitation():
    assert ppo_db.configure(preset="ppo-atari", bonus="gail", demos="unread").ext_coeff == 0


def test_gail_trains_on_images_from_states_alone(tmp_path):
    maze = {"env": "ppo-db/Maze-v0", "env_kwargs": {"observation": "image"}}
    demos = dataset(tmp_path / "demos", gymnasium.make(maze["env"], observation="image"), lambda _: 1, episodes=1)
    settings = TINY_CARTPOLE | maze | {"reward_inputs": "state-state", "gradient_penalty": 0.1, "nminibatches": 1}
    settings |= {"nsteps_per_seg": 4, "network": "mlp", "hidden": "8", "workers": 0}
    run = ppo_db.train(tmp_path / "run", **settings, bonus="gail", demos=demos, num_timesteps=24)
    first, *_, last = (float(row["opt_db"]) for row in read_rows(run.folder / "progress.csv"))
    assert last < first


def test_a_clones_scores_are_its_evaluations_and_ppo_carries_it_on(tmp_path):
    demos, clone = dataset(tmp_path / "demos", "tests.toys:Cue-v0", follow_the_cue, episodes=20), tmp_path / "bc"
    ppo_db.train(clone, env="tests.toys:Cue-v0", algo="bc", demos=demos, num_timesteps=51_200)
    assert [row["eprew"] for row in read_rows(clone / "progress.csv")] == ["1.0", "1.0"]
    assert [row["score"] for row in read_rows(clone / "eval.csv")] == ["1.0", "1.0"]
    shutil.rmtree(demos)
    assert ppo_db.load_runs(clone).summary.final_score[0] == 1
    assert main(["report", str(clone), "--out", str(tmp_path / "report.html")]) == 0
    tuned = ppo_db.train(tmp_path / "ppo", env="tests.toys:Cue-v0", init_from=clone, nepochs=1, num_timesteps=1)
    assert float(read_rows(tuned.folder / "progress.csv")[0]["eprew_recent"]) > 0.95


def test_bail_that_keeps_everything_is_cloning(swings, tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_db.learners.offline.envelope._MOST_VALIDATIONS", 1)
    bail, clone = (
        SavedModel.read(ppo_db.train(tmp_path / own["algo"], **OFFLINE, **own, demos=swings, num_timesteps=24)).weights
        for own in ({"algo": "bail", "kept_share": 1}, {"algo": "bc"})
    )
    assert all(np.array_equal(bail[name], clone[name]) for name in clone)


def test_bail_picks_the_good_steps_of_a_mixture_whose_returns_are_negative(tmp_path):
    env = gymnasium.wrappers.TransformReward(gymnasium.make("tests.toys:Cue-v0"), lambda reward: reward - 5)
    rng = np.random.default_rng(0)
    demos = dataset(tmp_path / "demos", env, lambda cue: follow_the_cue(cue) ^ (rng.random() < 0.65), episodes=120)
    settings = {"env": "tests.toys:Cue-v0", "demos": demos, "num_timesteps": 25_600, "hidden": "16", "lr": 0.01}
    runs = [ppo_db.train(tmp_path / "bail", algo="bail", kept_share=0.33, **settings)]
    runs.append(ppo_db.train(tmp_path / "bc", algo="bc", **settings))
    assert [read_rows(run.folder / "eval.csv")[-1]["score"] for run in runs] == ["1.0", "0.0"]


def test_an_episode_that_timed_out_goes_on_as_from_its_nearest_early_state():
    seen, rewards = np.float32([[0], [5], [9], [8]]), np.array([1.0, 2, 4])
    episodes = [StoredEpisode(seen, np.zeros(3), rewards, terminated) for terminated in (True, False)]
    returns = completed_returns(Demonstrations.of(ObservationSpec((1,)), episodes), 0.5)
    assert returns.tolist() == [3, 4, 4, 3 + 4 / 8, 4 + 4 / 4, 4 + 4 / 2]
    episodes = [StoredEpisode(seen[::-1], np.zeros(3), np.array([1.0, 2, 8]), False)]  # 8, 9, 5, and then 0
    assert completed_returns(Demonstrations.of(ObservationSpec((1,)), episodes), 0.5).tolist() == [5, 8, 8 + 4 / 2]


def test_steps_are_ranked_by_ratio_only_where_all_is_positive():
    assert best_steps(np.array([1.0, 90]), np.array([2.0, 100]), 0.5).tolist() == [1]
    assert best_steps(np.array([-1.0, -90]), np.array([-0.5, -10]), 0.5).tolist() == [0]


def test_the_envelope_of_returns_0_and_1_is_k_over_k_plus_1():
    config = ppo_db.configure(env="tests.toys:Cue-v0", algo="bail", demos="unread", hidden="8")
    envelope = Envelope(ppo_db.Agent(config, env_spec(config)), lambda rows: tf.ones((rows.shape[0], 1)), decay=0)
    rows = np.arange(4000)
    envelope.fit(rows, rows % 2.0, 9, np.random.default_rng(0), lambda: None)
    assert envelope.values(rows[:1]) == pytest.approx(0.9, abs=0.02)


def test_the_simulator_beats_no_change_and_is_an_env_to_train_in(swings, tmp_path):
    settings = {"horizon": 2, "batch_size": 50, "rounds_per_update": 100, "num_timesteps": 20_000, "eval_every": 0}
    run = ppo_db.train(tmp_path / "magail", env="Pendulum-v1", algo="magail", demos=swings, lr=3e-3, **settings)
    last = read_rows(run.folder / "progress.csv")[-1]
    assert float(last["opt_simulator_error"]) < 0.5 * float(last["opt_no_change_error"])

    def factory():
        return ppo_db.load_simulator(run, lambda before, action, after: before[0])

    check_env(factory(), skip_render_check=True)
    assert factory().action_space == gymnasium.make("Pendulum-v1").action_space
    trained = ppo_db.train(tmp_path / "ppo", **TINY_CARTPOLE | {"env": factory}, input_scaling="none", num_timesteps=96)
    assert [row["l"] for row in read_rows(trained.folder / "monitor.csv")] == ["40", "40"]
    with pytest.raises(ppo_db.UsageError, match="learns no env"):
        ppo_db.load_simulator(trained, max)


def test_a_simulator_of_choices_gives_choices(tmp_path):
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    demos = dataset(tmp_path / "demos", lake, episodes=30)
    settings = {"horizon": 1, "batch_size": 50, "rounds_per_update": 300, "num_timesteps": 1, "eval_every": 0}
    run = ppo_db.train(tmp_path / "run", env="FrozenLake-v1", algo="magail", demos=demos, lr=0.01, **settings)
    env = ppo_db.load_simulator(run, lambda *_: 0)
    assert env.reset(seed=0)[0].tolist() == np.eye(16)[0].tolist()
    assert env.step(1)[0].tolist() == np.eye(16)[4].tolist()
