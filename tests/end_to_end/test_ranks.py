"""Real two-rank jobs. Starting one is slow, so each test checks many things."""

import sys

import numpy as np
import pytest

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Minibatch
from ppo_db.learners.on_policy.ppo import Ppo
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.models.batch import RolloutTensors
from ppo_db.storage.archive import read_archive
from tests.end_to_end import two_ranks
from tests.end_to_end.two_ranks import estimates_of
from tests.imitation.datasets import dataset
from tests.support import MPIEXEC, assert_same_run, read_rows, relative_error, run


def assert_equal_files(one, other):
    ours, theirs = np.load(one), np.load(other)
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def assert_one_process_finds_the_applied_gradient(out):
    agent = ppo_db.load_agent(out / "db")
    agent.set_state(np.load(out / "initial-0.npz"))
    step = Ppo(agent, Communicator(), lambda: None).gradient_step
    gradients, by_rank = agent.engine.compile(step.gradients), []
    for rank in range(2):
        saved = np.load(out / f"batch-{rank}.npz")
        embeddings = {name: saved[f"embeddings/{name}"] for name in ("targets", "keys")}
        targets = Targets(*(saved[name] for name in Targets._fields))
        tensors = RolloutTensors(saved["frames"], saved["stacks"], saved["actions"], embeddings, {}, targets)
        by_rank.append(gradients(Minibatch(tensors, saved["rows"], saved["seed"], np.float32(1)))[0])
    applied = np.load(out / "applied-0.npz")
    for name, first, second in zip(step.weights, *by_rank, strict=True):
        assert relative_error(applied[name], (first + second) / 2) < 1e-5, name
    assert relative_error(by_rank[0][0], by_rank[1][0]) > 0.1


def assert_scale_and_advantages_are_those_of_one_process_with_all_envs(out):
    together, ranks = estimates_of(slice(4), Communicator()), [np.load(out / f"estimates-{n}.npz") for n in range(2)]
    for name in ("returns", "advantages"):
        np.testing.assert_allclose(np.concatenate([rank[name] for rank in ranks]), together[name], rtol=1e-9)
    np.testing.assert_allclose([rank["scale"] for rank in ranks], together["scale"], rtol=1e-9)
    assert estimates_of(slice(2), Communicator())["scale"] < together["scale"] / 2


def train_on_two_ranks(out, cases):
    """Trains and resumes each of these cases, and checks that both ranks and both runs end with equal weights."""
    result = run(*MPIEXEC, "-n", 2, sys.executable, "-m", "tests.end_to_end.two_ranks", out, cases, timeout=900)
    assert result.returncode == 0, result.stderr
    for case in getattr(two_ranks, cases):
        assert_equal_files(out / f"{case}-final-0.npz", out / f"{case}-final-1.npz")
        assert_same_run(out / case, out / f"{case}-resumed")
    return result.stdout


@pytest.mark.exhaustive
def test_more_bonuses_and_learners_keep_their_ranks_in_step(tmp_path):
    dataset(tmp_path / "demos", "Pendulum-v1")
    assert train_on_two_ranks(tmp_path, "MORE_CASES").count("Finished") == 2 * len(two_ranks.MORE_CASES)


def test_two_ranks_share_weights_average_gradients_and_resume_exactly(tmp_path, capsys):
    output = train_on_two_ranks(tmp_path, "CASES")
    assert "2 rank(s) × 2 envs × 4 steps = 16 per update; effective minibatch 8; 3 contrastive negatives" in output
    for name in ("initial", "applied"):
        assert_equal_files(tmp_path / f"{name}-0.npz", tmp_path / f"{name}-1.npz")
    assert_one_process_finds_the_applied_gradient(tmp_path)
    assert_scale_and_advantages_are_those_of_one_process_with_all_envs(tmp_path)
    assert len(read_rows(tmp_path / "atari/monitor.csv")) == 4 * (24 // 7)
    assert (tmp_path / "atari/log-rank001.txt").read_text().count("\nupdate ") == 6
    assert {row["gradient_steps"] for row in read_rows(tmp_path / "db/progress.csv")} == {"2"}  # One epoch of two.

    rollouts = ppo_db.load_rollouts(tmp_path / "memory")
    places = np.concatenate([rollout.infos["position"].reshape(-1, 2) for rollout in rollouts])
    assert [rollout.rank for rollout in rollouts] == [0, 1] * 6
    assert int(read_rows(tmp_path / "memory/progress.csv")[-1]["coverage"]) == len(np.unique(places, axis=0))

    assert ppo_db.train(tmp_path / "memory", resume=True, change_ranks=True, num_timesteps=112).steps == 112
    sac = tmp_path / "sac"
    checkpoint = (sac / "checkpoints/update-000000006.npz").read_bytes()
    assert ppo_db.train(sac, resume=True, change_ranks=True, checkpoint_every=1, num_timesteps=160).steps == 160
    assert (kept := sac / "checkpoints/kept-update-000000006.npz").read_bytes() == checkpoint
    assert {name[:7] for name in read_archive(kept)["files"]} == {"rank000", "rank001"}
    assert all((sac / "replay" / name).exists() for name in read_archive(kept)["files"])
    assert ppo_db.train(tmp_path / "db", resume=True, change_ranks=True, num_timesteps=112).steps == 112
    assert "had 2 rank(s) and now has 1" in capsys.readouterr().out
