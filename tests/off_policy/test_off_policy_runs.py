"""Whole off-policy runs: resuming, the replay's files, and everything else that a run is for."""

import json
import shutil
import weakref
from collections import namedtuple

import gymnasium
import numpy as np
import pytest

import ppo_db
from ppo_db import UsageError
from ppo_db.cli.main import main
from ppo_db.compute.communicator import Communicator
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.bonuses.table import BUILT_IN
from ppo_db.config.environment import env_factory, env_spec
from ppo_db.config.resolve import read_choices, reconfigure
from ppo_db.jobs import job, trainer
from ppo_db.jobs.notices import notices
from ppo_db.learners.off_policy.q_learning import QLearning
from ppo_db.storage.archive import write_archive
from ppo_db.storage.model import SavedModel
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from tests.elsewhere.test_export import assert_acts_as_predict, saved
from tests.support import (
    ATARI_BONUSES,
    TINY_REPLAY,
    assert_documented,
    assert_same_run,
    flags,
    read_rows,
    rewound,
    those_it_has,
)

CARTPOLE = TINY_REPLAY | {"env": "CartPole-v1"}
PENDULUM = TINY_REPLAY | {"env": "Pendulum-v1", "max_episode_steps": 11}
MAZE = TINY_REPLAY | {"env": "ppo-db/Maze-v0", "max_episode_steps": 11, "bonus_every": 4, "bonus_batch_size": 8}
FEW_EAGER_STEPS = {"replay_ratio": 0.125, "hidden": "8", "eager": True}  # Tracing would take longer than these steps.
RESUMED = {
    "dqn": CARTPOLE | {"algo": "dqn", "n_step": 3, "target_every": 24, "eval_every": 2, "eval_episodes": 2},
    "c51+db-episodic": MAZE | {"algo": "c51", "bonus": "db-episodic", "bonus_every": 12, "atoms": 5} | FEW_EAGER_STEPS,
    "pal+rnd × e3b": MAZE | {"algo": "pal", "bonus": "rnd", "episodic": "e3b"},
    "nstep-q": those_it_has("nstep-q", **CARTPOLE) | {"algo": "nstep-q", "target_every": 24},
    "sac": PENDULUM | {"algo": "sac"},
    "td3": PENDULUM
    | {"algo": "td3", "recurrent": True, "sequence_length": 3, "burn_in": 1, "noise_correlation": 0.8}
    | FEW_EAGER_STEPS,
    "acer": PENDULUM | {"algo": "acer", "sequence_length": 3},
    "pcl": CARTPOLE | {"algo": "pcl", "sequence_length": 3},
    "double-dqn": TINY_REPLAY | {"env": "Breakout", "algo": "double-dqn", "max_episode_steps": 7, "hidden": "16"},
}


def cases(names, always):
    return [pytest.param(name, marks=() if name in always else pytest.mark.exhaustive) for name in names]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folders = {}

    def trained(method):
        if method not in folders:
            out = tmp_path_factory.mktemp("whole")
            folders[method] = ppo_db.train(out, **RESUMED[method], num_timesteps=96, checkpoint_every=2).folder
        return folders[method]

    return trained


@pytest.mark.parametrize("method", cases(RESUMED, always={"dqn", "c51+db-episodic", "sac", "td3", "double-dqn"}))
def test_a_run_whose_ring_has_wrapped_resumes_exactly(method, whole, tmp_path):
    ppo_db.train(rewound(whole(method), tmp_path / "broken"), resume=True)
    assert_same_run(whole(method), tmp_path / "broken")
    assert_documented(tmp_path / "broken")
    (summary,) = ppo_db.load_runs(tmp_path / "broken").summary.to_dict("records")
    assert (summary["method"], summary["notes"]) == (method, "")
    assert np.isfinite(summary["policy_loss" if method == "pcl" else "value_loss"])


def test_an_update_that_is_abandoned_half_way_leaves_no_trace_in_the_replay(whole, tmp_path, monkeypatch):
    def poll(self, phase):
        polls.append(self.status.update == 4 and phase == "train")
        if sum(polls) == 3:
            raise job.Interrupted("a test")

    polls = []
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "QUICK_UPDATE_SECONDS", 0)
        patch.setattr(job.Job, "poll", poll)
        assert ppo_db.train(tmp_path, **RESUMED["dqn"], num_timesteps=96).steps == 64
    ppo_db.train(tmp_path, resume=True)
    assert_same_run(whole("dqn"), tmp_path)


def test_a_checkpoint_writes_only_new_steps_and_old_files_go(whole, tmp_path):
    folder = shutil.copytree(whole("dqn"), tmp_path / "run")
    before = {path.name: path.stat().st_mtime_ns for path in (folder / "replay").iterdir()}
    ppo_db.train(folder, resume=True, num_timesteps=112)
    after = {path.name: path.stat().st_mtime_ns for path in (folder / "replay").iterdir()}
    assert after.keys() - before.keys() == {"rank000-000000000048-000000000056.npz"}
    assert before.keys() - after.keys() and all(after[name] == before[name] for name in after.keys() & before.keys())


def test_a_lost_replay_file_gives_way_to_the_older_checkpoint_or_is_named(whole, tmp_path, capsys):
    folder = shutil.copytree(whole("dqn"), tmp_path / "run")
    max((folder / "replay").iterdir()).write_bytes(b"")
    ppo_db.train(folder, resume=True)
    assert "Falling back to update-000000004.npz" in capsys.readouterr().out
    assert_same_run(whole("dqn"), folder)
    shutil.rmtree(folder / "replay")
    with pytest.raises(UsageError, match=r"replay/rank000.* is missing.*--init-from"):
        ppo_db.train(folder, resume=True)
    assert main(["eval", str(folder), "--episodes", "1"]) == 0


def test_a_loop_of_ones_own_goes_on_exactly_from_its_state():
    config = ppo_db.configure(**CARTPOLE, algo="dqn")
    with ppo_db.make_envs(config) as envs:
        learner = ppo_db.ReplayOptimizer(ppo_db.Agent(config, envs.spec), envs)
        for _ in range(3):
            learner.step()
        state = learner.get_state()
        losses = [learner.step()["opt_q_loss"] for _ in range(2)]
        learner.set_state(state)
        assert [learner.step()["opt_q_loss"] for _ in range(2)] == losses


@pytest.mark.parametrize("bonus", cases(BUILT_IN, always={"rnd", "count"}))
def test_every_bonus_pays_dqn(bonus, tmp_path):
    env = TINY_REPLAY | {"env": "Pong", "network": "mlp"} if bonus in ATARI_BONUSES else MAZE
    ppo_db.train(tmp_path, **env | {"learning_starts": 0}, algo="dqn", bonus=bonus, num_timesteps=16, eager=True)
    (row,) = read_rows(tmp_path / "progress.csv")
    assert float(row["bonus_std"]) > 0 and float(row["opt_q_loss"]) > 0


def test_a_loss_that_reads_advantages_is_told_to_use_an_on_policy_algorithm(monkeypatch):
    monkeypatch.setattr(ppo_db.DynamicBottleneck, "loss", lambda self, batch: ppo_db.BonusLoss(batch["advantages"]))
    config = ppo_db.configure(**MAZE, algo="dqn", bonus="db")
    with ppo_db.make_envs(config) as envs, pytest.raises(UsageError, match="advantages, which dqn does not estimate"):
        ppo_db.ReplayOptimizer(ppo_db.Agent(config, envs.spec), envs).step()


def test_a_stored_step_is_scored_by_the_bonus_as_it_is_now():
    config = ppo_db.configure(
        **MAZE, algo="dqn", bonus="icm", eager=True, standardise_bonus=False, int_coeff=2, norm_rew=False
    )
    with ppo_db.make_envs(config) as envs:
        learner = ppo_db.ReplayOptimizer(agent := ppo_db.Agent(config, envs.spec), envs)
        learner.step()
    sample, rng = learner.replay.newest(4), np.random.default_rng(0)
    seen, actions = sample.store.stacked(sample.store.index), sample.fields["actions"]
    rewards = learner.rewards.of_sample(sample, agent.to_device(sample.store, actions), rng)
    np.testing.assert_allclose(rewards.ravel(), 2 * agent.score(seen[:, 0], actions.ravel(), seen[:, 1]), rtol=1e-5)
    assert not np.allclose(rewards, 2 * learner.latest.bonus[:, -4:], rtol=1e-2)


def test_fresh_and_stored_steps_earn_the_same_also_where_an_episode_ends():
    config = ppo_db.configure(
        **MAZE | {"max_episode_steps": 3, "bonus_every": 1000, "eager": True},
        algo="dqn",
        bonus="icm",
        input_scaling="none",
    )
    with ppo_db.make_envs(config) as envs:
        learner = ppo_db.ReplayOptimizer(agent := ppo_db.Agent(config, envs.spec), envs)
        row = learner.step()
    store, fields, _ = learner.replay.newest(8)
    stored = agent.score_store(store, fields["actions"].reshape(-1, 1))
    np.testing.assert_allclose(learner.latest.bonus.ravel(), stored.ravel(), rtol=1e-4)
    assert "forward_loss" in row  # Or a plug-in's column would be ppo-db's in such a row.


def test_polyak_moves_within_a_round_are_compounded():
    config = ppo_db.configure(env="CartPole-v1", algo="dqn", tau=0.5, target_every=2)
    rule = QLearning(agent := ppo_db.Agent(config, env_spec(config)), Communicator())
    agent.policy.q.output.bias.assign([8, 16])
    rule.begin_round(1, 7)
    assert rule.target.q.output.bias.numpy().tolist() == [7, 14]


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_reads_its_own_config(algo):
    row = ALGORITHMS[algo]
    env, demos = "CartPole-v1" if "choice" in row.actions else "Pendulum-v1", "" if row.plays else "unread"
    env = "tests.composite.teams:Cues" if row.bonus_is_in_parts else env
    config = ppo_db.configure(env=env, algo=algo, **those_it_has(algo, demos=demos, position=0))
    assert (
        ppo_db.configure(**config.flat())
        == reconfigure(config, **config.flat())
        == ppo_db.Config.from_stored(config.stored())
        == config
    )


def test_a_setting_that_others_leave_idle_gets_a_notice():
    settings = {"env": "Pendulum-v1", "algo": "ddpg", "burn_in": 2}
    config = ppo_db.configure(**settings)
    found = notices(config, env_spec(config), env_factory(config), read_choices(None, settings), None)
    assert found == ["burn_in has no effect without --recurrent."]


def test_writing_an_archive_lets_its_arrays_go_at_once(tmp_path):
    array = np.zeros(3)
    reference = weakref.ref(array)
    write_archive(tmp_path / "file.npz", {"array": array})
    del array
    assert reference() is None


def test_more_envs_do_not_mean_less_training(tmp_path):
    for envs in (2, 4):
        settings = CARTPOLE | {"envs_per_process": envs, "learning_starts": 0, "replay_ratio": 0.1}
        rows = read_rows(
            ppo_db.train(tmp_path / str(envs), **settings, algo="dqn", num_timesteps=160).folder / "progress.csv"
        )
        assert sum(int(row["gradient_steps"]) for row in rows) == 16


def test_init_from_takes_what_means_the_same(whole, tmp_path):
    parent = SavedModel.read(whole("td3")).weights
    settings = RESUMED["td3"] | {"algo": "ddpg", "learning_starts": 1000, "num_timesteps": 16}
    child = SavedModel.read(ppo_db.train(tmp_path / "ddpg", **settings, init_from=whole("td3"))).weights
    assert np.array_equal(child["policy/actor/output/kernel"], parent["policy/actor/output/kernel"])
    assert not np.array_equal(child["policy/critics/0/output/kernel"], parent["policy/critics/0/output/kernel"])
    assert "ends before learning_starts" in (tmp_path / "ddpg/log.txt").read_text()
    with pytest.raises(UsageError, match=r"dqn learns Q values, and ppo an actor-critic\. Use --algo dqn"):
        ppo_db.train(tmp_path / "ppo", env="CartPole-v1", init_from=whole("dqn"))


@pytest.mark.parametrize("method", ["c51+db-episodic", "sac", "td3"])
def test_an_exported_policy_acts_as_predict(method, tmp_path):
    source = saved(tmp_path / "model.npz", **RESUMED[method])
    assert main(["export", str(source), "--out", str(tmp_path / "policy.onnx")]) == 0
    assert_acts_as_predict(tmp_path / "policy.onnx", ppo_db.load_agent(source), gymnasium.make(RESUMED[method]["env"]))


def test_a_study_names_its_methods_by_learner_and_bonus(tmp_path):
    file = tmp_path / "study.toml"
    file.write_text('games = ["CartPole-v1"]\nbonuses = ["none", "rnd"]\nseeds = [1]\n[axes]\nalgo = ["dqn", "a2c"]\n')
    methods = {task.planned.method for task in plan_tasks(read_study(str(file)), tmp_path / "out")}
    assert methods == {"dqn", "dqn+rnd", "none, algo=a2c", "rnd, algo=a2c"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "Pendulum-v1", "algo": "dqn"}, "continuous actions with bounds, of size 1. Use --algo sac"),
        ({"algo": "sac"}, "one discrete choice, of size 2. Use --algo dqn"),
        (
            {"algo": "dqn", "clip_range": 0.2},
            "clip_range is a setting of the algo ppo, ippo, mappo or hierarchical-ppo, not of dqn",
        ),
        ({"algo": "c51", "action_gap": 0.5}, "action_gap is a setting of the algo al or pal, not of c51"),
        ({"algo": "dqn", "two_streams": 1}, "two_streams is a setting of the algo ppo"),
        ({"replay_size": 1000}, "replay_size is a setting of the algo dqn"),
        ({"algo": "al", "action_gap": 1}, "action_gap cannot be"),
        ({"algo": "dqn", "buffer_size": 1000}, "Did you mean replay_size?"),
        ({"algo": "dqn", "n_steps": 3}, "Did you mean n_step?"),
        ({"algo": "double-dqn", "double": 0}, "this is not double-dqn. Give --double 1"),
        ({"algo": "dqn", "replay_size": 10}, "Give at least --replay_size"),
        ({"algo": "c51", "v_min": 5, "v_max": 5}, "v_min 5 is not below v_max 5"),
        ({"algo": "dqn", "recurrent": 1}, "recurrent works with ppo, a2c, a3c, ddpg or td3"),
        ({"env": "Pong", "algo": "dqn", "replay_size": "1e9"}, "7,070.0 GB for the replay"),
        ({"env": "Pong", "algo": "dqn"}, "MB for the replay, but the disk of"),
    ],
    ids=str,
)
def test_bad_input_gets_status_2_and_leaves_nothing(settings, message, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(5e8))
    assert main(["train", *flags(**{"env": "CartPole-v1"} | settings, out=tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_returns_outside_c51s_range_are_pointed_out(tmp_path, capsys):
    ppo_db.train(tmp_path, **CARTPOLE, algo="c51", v_min=-1, v_max=0.5, num_timesteps=48, quiet=True)
    assert main(["stats", str(tmp_path), "--json"]) == 0
    assert "Returns out of range (" in json.dumps(json.loads(capsys.readouterr().out))
