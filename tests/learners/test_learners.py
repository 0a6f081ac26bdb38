"""The seam between the trainer and its algorithms, and that each of them learns."""

import ast
import json

import numpy as np
import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.algorithms.off_policy import OffPolicy
from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.storage.model import SavedModel
from tests import toy_learner
from tests.support import (
    ROOT,
    TINY_CARTPOLE,
    TINY_REPLAY,
    assert_documented,
    assert_same_run,
    flags,
    read_rows,
    rewound,
    those_it_has,
)

CUE = {"env": "tests.toys:Cue-v0", "envs_per_process": 4, "nsteps_per_seg": 32, "input_scaling": "none"}
IN_A_HURRY = {"nsteps_per_seg": 8, "nsegs_per_env": 4, "hidden": "16", "lr": 0.01, "learning_starts": 128} | {
    "replay_ratio": 0.1,
    "epsilon_steps": 1000,
    "mixed_epsilons": False,
}
ALWAYS_CHECKED = [("ppo", "choice"), ("dqn", "choice")]


@pytest.fixture
def tally(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "tally", toy_learner.ROW)


def test_a_learner_from_the_table_alone_trains_resumes_and_is_evaluated(tally, tmp_path, capsys):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    settings = {"env": "tests.toys:Counter-v0", "algo": "tally", "tau": 0.25, "envs_per_process": 2, "eval_every": 2}
    assert main(["train", *flags(**settings, num_timesteps=84, checkpoint_every=3, out=whole)]) == 0
    ppo_db.train(rewound(whole, broken), resume=True)
    assert_same_run(whole, broken)
    assert [row["tcount"] for row in read_rows(broken / "progress.csv")] == ["14", "28", "42", "56", "70", "84"]
    assert ppo_db.load_agent(broken).config.algo_settings == {"tau": 0.25}
    capsys.readouterr()
    assert main(["eval", str(broken), "--greedy", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean"] == 5
    assert ppo_db.load_runs(broken).summary.method.tolist() == ["tally"]


def test_another_algorithms_setting_is_refused(tally):
    with pytest.raises(ppo_db.UsageError, match=r"tau is a setting of the algo dqn, .* or tally, not of ppo"):
        ppo_db.configure(env="CartPole-v1", tau=0.1)
    with pytest.raises(ppo_db.UsageError, match=r"clip_range is a setting of the algo ppo, .* not of tally"):
        ppo_db.configure(env="CartPole-v1", algo="tally", clip_range=0.3)
    config = ppo_db.configure(env="CartPole-v1", algo="tally")
    assert ppo_db.configure(**config.flat()) == config


def test_a_plug_in_setting_takes_a_prefix_if_an_algorithm_has_its_name(tally):
    both = {"env": "CartPole-v1", "algo": "tally", "bonus": "tests.release.plugin:Squatter"}
    config = ppo_db.configure(**both, tau=0.1, bonus_settings={"tau": 7})
    assert (config.bonus_settings["tau"], config.algo_settings["tau"]) == (7, 0.1)


def test_no_module_compares_an_algorithms_name():
    def names_in(node):
        return {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}

    found = [
        f"{path}:{node.lineno}"
        for path in (ROOT / "ppo_db").rglob("*.py")
        if path.name != "migrations.py"  # It describes stored runs, and must not depend on today's table.
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare | ast.MatchValue) and names_in(node) & ALGORITHMS.keys()
    ]
    assert not found


@pytest.mark.parametrize(
    ("algo", "kind"),
    [
        pytest.param(name, kind, marks=() if (name, kind) in ALWAYS_CHECKED else pytest.mark.exhaustive)
        for name, row in ALGORITHMS.items()
        for kind in ("choice", "bounded")
        if row.learns and isinstance(row, OnPolicy | OffPolicy) and kind in row.actions
    ],
)
def test_each_algorithm_learns_to_follow_a_cue(algo, kind, tmp_path):
    settings = CUE | those_it_has(algo, **IN_A_HURRY) if isinstance(ALGORITHMS[algo], OffPolicy) else CUE
    settings = settings | ({"lr": 3e-3} if ALGORITHMS[algo].one_step_per_rollout else {})  # It takes only 30 steps.
    ppo_db.train(tmp_path, **settings, env_kwargs={"continuous": kind == "bounded"}, algo=algo, num_timesteps=128 * 30)
    scores = [float(row["eprew_recent"]) for row in read_rows(tmp_path / "progress.csv")]
    assert scores[0] < 0.7 < 0.85 < np.mean(scores[-3:])


@pytest.mark.parametrize(
    ("algo", "env"),
    [(algo, "CartPole-v1") for algo in ("vpg", "trpo", "al", "pal", "nstep-q", "acer", "pcl")]
    + [(algo, "Pendulum-v1") for algo in ("ddpg", "acer")],
)
def test_an_update_of_each_other_algorithm_moves_its_policy(algo, env, tmp_path):
    if isinstance(ALGORITHMS[algo], OffPolicy):
        sizes = those_it_has(algo, **TINY_REPLAY | {"learning_starts": 0, "replay_ratio": 0.125, "sequence_length": 3})
    else:
        sizes = TINY_CARTPOLE | {"nepochs": 1, "nminibatches": 1}
    run = ppo_db.train(tmp_path, **sizes | {"env": env}, algo=algo, hidden="8", eager=True, num_timesteps=16)
    trained = SavedModel.read(run)
    initial = ppo_db.Agent(trained.config, trained.spec).policy.get_state()
    assert any((trained.weights[f"policy/{name}"] != initial[name]).any() for name in initial)
    assert_documented(tmp_path)
