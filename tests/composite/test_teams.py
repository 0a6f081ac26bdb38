"""IPPO, MAPPO and one policy for a whole team."""

import json

import numpy as np
import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.composite.team import TeamOptimizer
from ppo_db.learners.composite.team_play import Group
from ppo_db.storage.model import SavedModel
from tests.composite.teams import Cues
from tests.support import TINY_CARTPOLE, assert_documented, assert_same_run, flags, read_rows, rewound

CUES = TINY_CARTPOLE | {"env": "tests.composite.teams:Cues", "nsteps_per_seg": 8, "hidden": "8"}
UNEQUAL = {"env_kwargs": {"unequal": True}, "share_weights": False}
SHARED = {"algo": "ippo", "hidden": "32,32", "lr": 0.003, "ent_coeff": 0.1, "num_timesteps": 128 * 28}
"""One network must learn opposite answers. With one small layer, half of the seeds stop at one agent's answer."""
ONE_EAGER_STEP = {"nepochs": 1, "nminibatches": 1, "eager": True}  # Tracing would take longer than these runs.


@pytest.mark.parametrize("env", ["Pendulum-v1", pytest.param("CartPole-v1", marks=pytest.mark.exhaustive)])
def test_a_team_of_one_is_ppo(env, tmp_path):
    common = TINY_CARTPOLE | {"gamma": 0.9, "ent_coeff": 0.01, "num_timesteps": 96, "input_scaling": "none"}
    alone = ppo_db.train(tmp_path / "ppo", **common | {"env": env}, max_episode_steps=11)
    team = ppo_db.train(
        tmp_path / "ippo", **common | {"env": "tests.composite.teams:Solo"}, env_kwargs={"env": env}, algo="ippo"
    )
    theirs, ours = SavedModel.read(alone).weights, SavedModel.read(team).weights
    for name, weight in theirs.items():
        np.testing.assert_array_equal(ours[f"policy/parts/0/{name}"], weight, err_msg=name)


@pytest.mark.parametrize("leaving", ["terminated", "truncated"])
def test_an_agent_that_has_left_does_not_count_and_only_a_time_out_is_bootstrapped(leaving):
    config = ppo_db.configure(**CUES, algo="mappo", env_kwargs={"leaving": leaving})
    with ppo_db.make_envs(config) as envs:
        learner = TeamOptimizer(agent := ppo_db.Agent(config, envs.spec), envs, Communicator(), lambda _: None)
        row = learner.step()
    team = learner.latest.trajectory
    own = Group(agent.policy, 0).trajectory(team)
    same, other = 0, 2
    assert own.valid[same].all() and own.valid[other].tolist() == [1, 1, 0, 0, 0, 1, 1, 0]
    assert np.flatnonzero(own.end_values[same]).tolist() == [4]
    assert own.end_values[same, 4, 0] == team.end_values[0, 4, 0]
    assert own.end_values[other, 1, 0] == (team.values[0, 2, 1] if leaving == "truncated" else 0)
    assert own.store.stacked(own.store.index[[same, other], 2])[:, 1:].tolist() == [[2, 1, 0], [2, 0, 1]]
    assert row["DB_rew"] == pytest.approx(own.game_rewards.sum() / own.valid.sum())
    assert team.game_rewards.sum() == own.game_rewards.sum() / 2
    rows = learner._learners[0].rule.minibatches(32, np.random.default_rng(0))
    assert set(rows.ravel()) == set(np.flatnonzero(own.valid))


@pytest.mark.parametrize(
    "settings",
    [pytest.param(SHARED, marks=pytest.mark.exhaustive), {"algo": "mappo", **UNEQUAL}, {"algo": "ppo"}],
    ids=["shared", "unequal", "one policy"],
)
def test_each_agent_learns_its_own_task_and_predicts_by_name(settings, tmp_path):
    sizes = {
        "envs_per_process": 8,
        "nsteps_per_seg": 16,
        "num_timesteps": 128 * 14,
        "lr": 0.01,
        "gamma": 0,
        "nepochs": 4,
    }
    agent = ppo_db.load_agent(ppo_db.train(tmp_path, **CUES | sizes | settings))
    assert [episode.score for episode in ppo_db.evaluate(agent, 4, greedy=True)] == [3.5] * 4
    env, score = Cues(**settings.get("env_kwargs", {})), 0
    observations = env.reset(seed=0)[0]
    for _ in range(2):
        observations, rewards, *_ = env.step(agent.predict(observations, deterministic=True)[0])
        score += sum(rewards.values())
    assert score == 4 and agent.predict({"same": observations["same"]})[0].keys() == {"same"}


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("mappo+rnd", {"algo": "mappo", "bonus": "rnd", "warmup_steps": 3}),
        ("ippo+e3b", {"algo": "ippo", "bonus": "e3b", **UNEQUAL, **ONE_EAGER_STEP}),
    ],
)
def test_a_team_with_an_agent_that_leaves_resumes_exactly(method, settings, tmp_path):
    whole = ppo_db.train(tmp_path / "whole", **CUES | settings, num_timesteps=64, checkpoint_every=1).folder
    ppo_db.train(rewound(whole, tmp_path / "broken"), resume=True)  # After 24 steps each, `other` has just left.
    assert_same_run(whole, tmp_path / "broken")
    assert_documented(whole)
    assert ppo_db.load_runs(whole).summary.method.tolist() == [method]
    assert float(read_rows(whole / "progress.csv")[-1]["bonus_std"]) > 0


def test_an_agent_that_is_absent_throughout_learns_nothing_and_each_keeps_its_lifelong_memory(tmp_path):
    settings = CUES | {"nsteps_per_seg": 2, "algo": "ippo", "share_weights": False, "bonus": "count"} | ONE_EAGER_STEP
    first = SavedModel.read(ppo_db.train(tmp_path, **settings, num_timesteps=4))
    second = SavedModel.read(ppo_db.train(tmp_path, resume=True, num_timesteps=8))
    changed = {
        name.split("/")[2]
        for name in first.weights
        if "parts" in name and (first.weights[name] != second.weights[name]).any()
    }
    assert changed == {"0"}
    assert (
        ppo_db.load_agent(tmp_path).get_lifelong_memories().keys() == second.memories.keys() == {"0/bonus", "1/bonus"}
    )


def test_a_team_is_evaluated_filmed_recorded_and_imitated(tmp_path, capsys):
    run, demos = (
        ppo_db.train(tmp_path / "run", **CUES | ONE_EAGER_STEP, algo="mappo", num_timesteps=16, quiet=True).folder,
        tmp_path / "d",
    )
    assert main(["eval", str(run), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lengths"] == [5] * 10
    assert main(["video", str(run)]) == main(["record", str(run), "--out", str(demos)]) == 0
    imitator = ppo_db.train(
        tmp_path / "gail",
        **CUES | ONE_EAGER_STEP,
        algo="ippo",
        bonus="gail",
        demos=demos,
        init_from=run,
        num_timesteps=16,
    )
    assert float(read_rows(imitator.folder / "progress.csv")[0]["bonus_expert"]) > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"env": "mpe2.simple_spread_v4:env"},
            "take turns, but a team's must act at once. Give its module's parallel_env",
        ),
        ({"env_kwargs": '{"unequal": true}'}, "cannot share their weights. Give --share_weights 0"),
        ({"env_kwargs": '{"unequal": true}', "algo": "ppo"}, "Use --algo mappo --share_weights 0"),
        ({"env": "CartPole-v1"}, "has one agent. Use --algo ppo"),
        ({"critic_tau": 0.1}, "critic_tau is a setting of the algo ppo"),
        ({"wrapper": "ClipReward(min_reward=0)"}, "ClipReward cannot go around a team"),
        ({"recurrent": 1}, "recurrent works with"),
    ],
    ids=str,
)
def test_bad_input_gets_status_2_and_the_fix(settings, message, tmp_path, capsys):
    assert main(["train", *flags(**{"env": CUES["env"], "algo": "mappo", "out": tmp_path / "run"} | settings)]) == 2
    assert message in capsys.readouterr().err
