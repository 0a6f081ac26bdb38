"""A manager that picks subgoals for a worker."""

import numpy as np
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.learners.composite.decisions import Decisions, decision_advantages, in_force
from ppo_db.learners.composite.hierarchy_policy import HierarchyPolicy
from ppo_db.storage.archive import read_archive
from ppo_db.storage.model import SavedModel
from tests.composite.teams import Walk
from tests.elsewhere.test_export import assert_acts_as_predict, export
from tests.support import TINY_CARTPOLE, assert_documented, assert_same_run, read_rows, rewound

WALK = TINY_CARTPOLE | {"env": "tests.composite.teams:Walk-v0", "hidden": "8"}


def test_a_manager_that_decides_every_step_over_a_scripted_worker_is_flat_ppo(tmp_path, monkeypatch):
    decide = HierarchyPolicy.decide

    def obeying(self, *inputs):
        *parts, notes = decide(self, *inputs)
        return tf.cast(notes[:, 1], tf.int32), *parts[1:], notes

    monkeypatch.setattr(HierarchyPolicy, "decide", obeying)
    flat = ppo_db.train(tmp_path / "flat", **WALK, num_timesteps=128)
    managed = ppo_db.train(tmp_path / "managed", **WALK, num_timesteps=128, algo="hierarchical-ppo", subgoal_steps=1)
    theirs, ours = SavedModel.read(flat).weights, SavedModel.read(managed).weights
    assert {row["l"] for row in read_rows(flat.folder / "monitor.csv")} > {"13"}  # Terminals, and time-outs
    for name in (name for name in theirs if name.startswith("policy/")):
        np.testing.assert_allclose(ours[f"policy/manager/{name}"], theirs[name], atol=1e-6, err_msg=name)


def test_a_decision_earns_its_discounted_steps_also_those_of_the_rollout_before():
    carried = Decisions(np.zeros((1, 1)), *np.array([[7.0], [0], [1], [3], [0.5]]))  # It has earned 3 in one step.
    ones = np.ones((1, 4))
    made = Decisions(np.ones((1, 4, 1)), 2 * ones, 0 * ones, 2 * ones, 0 * ones, ones)
    decisions = in_force(carried, made, np.array([[0, 1, 0, 1]], bool), np.array([[2.0, 4, 8, 16]]), gamma=0.5)
    assert (decisions.directions.tolist(), decisions.earned.tolist()) == ([[7, 2, 2, 2]], [[4, 4, 8, 16]])
    closes = np.array([[1, 0, 1, 0]], bool)
    advantages = decision_advantages(decisions, closes, 2 * ones, np.zeros((1, 4), bool), gae_lambda=0.5)
    assert advantages.tolist() == [[(4 + 2 / 4 - 1) + 6.5 / 8, 0, 8 + 2 / 4 - 2, 0]]


def test_a_hierarchy_that_is_stopped_within_a_subgoal_resumes_exactly(tmp_path):
    settings = WALK | {"algo": "hierarchical-ppo", "bonus": "icm", "num_timesteps": 96, "checkpoint_every": 2}
    settings |= {"nepochs": 1, "nminibatches": 2, "eager": True}  # Tracing would take longer than these steps.
    ppo_db.train(whole := tmp_path / "whole", **settings)
    broken = rewound(whole, tmp_path / "broken")
    steps_left = read_archive(max((broken / "checkpoints").iterdir()))["ranks"][0]["rollout"]["memory"][:, 0]
    assert steps_left.max() > 0
    ppo_db.train(broken, resume=True)
    assert_same_run(whole, broken)
    assert_documented(whole)


def test_the_worker_learns_to_reach_subgoals_and_the_manager_which_to_set(tmp_path):
    sizes = {"envs_per_process": 8, "nsteps_per_seg": 32, "num_timesteps": 256 * 12, "lr": 0.01, "nepochs": 4}
    run = ppo_db.train(tmp_path, **WALK | sizes, env_kwargs={"continuous": True}, algo="hierarchical-ppo", stay=False)
    first, *_, last = read_rows(run.folder / "progress.csv")
    assert float(first["subgoals_reached"]) < 0.5 < float(last["subgoals_reached"])
    assert float(last["eprew"]) > float(first["eprew"]) + 1
    assert export(run.folder, tmp_path / "policy.onnx") == 0
    assert_acts_as_predict(tmp_path / "policy.onnx", ppo_db.load_agent(run), Walk(continuous=True))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "has no achieved_goal. Say which numbers"),
        ({"position": "2,3"}, "Give different numbers from 0 to 2"),
        ({"position": 0, "subgoal_radius": 0.1}, "reached at once"),
        ({"env": "Pong"}, "takes only vectors"),
    ],
    ids=str,
)
def test_bad_input_is_refused_with_the_fix(settings, message):
    with pytest.raises(ppo_db.UsageError, match=message):
        ppo_db.configure(**{"env": "Pendulum-v1", "algo": "hierarchical-ppo"} | settings)
