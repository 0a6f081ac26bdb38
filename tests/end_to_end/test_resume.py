import shutil
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ppo_db
from ppo_db import UsageError
from ppo_db.compute.engine import Engine
from ppo_db.storage.archive import read_archive, write_archive
from tests.support import (
    ROOT,
    TINY_ATARI,
    TINY_CARTPOLE,
    assert_documented,
    assert_same_run,
    read_rows,
    rewound,
    run,
)


@pytest.mark.parametrize(
    "variant",
    [
        {"sticky": True, "env": "MontezumaRevenge", "pixel_noise": True, "box_noise": True},
        pytest.param({}, marks=pytest.mark.exhaustive),
        pytest.param({"box_noise": True, "aug": True, "precision": "bfloat16"}, marks=pytest.mark.exhaustive),
    ],
    ids=str,
)
@pytest.mark.usefixtures("quick_bfloat16")
def test_an_atari_run_resumes_exactly_with_other_workers_and_traces_no_graph_twice(variant, tmp_path, monkeypatch):
    engines, compile_graph = [], Engine.compile
    monkeypatch.setattr(Engine, "compile", lambda self, *a, **k: engines.append(self) or compile_graph(self, *a, **k))
    ppo_db.train(tmp_path / "whole", **TINY_ATARI | variant, num_timesteps=32, checkpoint_every=2)
    assert len(engines[0].traced) == len(set(engines[0].traced)) > 4
    ppo_db.train(rewound(tmp_path / "whole", tmp_path / "broken"), resume=True, workers=2)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    "settings",
    [
        {"recurrent": True, "eval_every": 1, "eval_episodes": 2},
        {"algo": "vpg", "env": "Pendulum-v1", "max_episode_steps": 20},
        {"algo": "trpo", "env": "InvertedPendulum-v5"},
        {"algo": "a2c", "env": "MiniGrid-Empty-5x5-v0", "max_episode_steps": 20},
    ],
    ids=str,
)
def test_other_rules_and_envs_resume_exactly(settings, tmp_path):
    sizes = {"nsegs_per_env": 1, "nminibatches": 2, "num_timesteps": 128, "checkpoint_every": 2}
    ppo_db.train(tmp_path / "whole", **TINY_CARTPOLE | sizes | settings)
    ppo_db.train(rewound(tmp_path / "whole", tmp_path / "broken"), resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert_documented(tmp_path / "broken")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("whole"), **TINY_CARTPOLE, num_timesteps=128, checkpoint_every=1).folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_damaged_checkpoint_gives_way_to_the_older_one_and_no_row_appears_twice(whole, copy, capsys):
    _, newest = sorted((copy / "checkpoints").iterdir())
    flip_a_byte(newest)
    with (copy / "progress.csv").open("a") as progress:
        progress.write("0.12,3")
    ppo_db.train(copy, resume=True)
    assert "Falling back to update-000000003.npz" in capsys.readouterr().out
    assert_same_run(whole, copy)
    assert [event.step for event in EventAccumulator(str(copy / "tensorboard")).Reload().Scalars("ev")] == [
        32,
        64,
        96,
        128,
    ]
    assert (copy / "log.txt").read_text().count("update 4 ") == 1


def test_with_no_whole_checkpoint_nothing_is_overwritten(whole, copy):
    for path in (copy / "checkpoints").iterdir():
        flip_a_byte(path)
    with pytest.raises(UsageError, match=r"cannot resume: .* is damaged"):
        ppo_db.train(copy, resume=True)
    assert_same_run(whole, copy)


def test_a_newer_format_is_refused(copy, monkeypatch):
    newest = max((copy / "checkpoints").iterdir())
    content = read_archive(newest)
    with monkeypatch.context() as future:
        future.setattr("ppo_db.storage.archive.FORMAT", 99)
        write_archive(newest, content)
    with pytest.raises(UsageError, match="format 99, from a newer ppo-db"):
        ppo_db.train(copy, resume=True)


def test_a_changed_library_is_pointed_out(copy, capsys):
    content = read_archive(newest := max((copy / "checkpoints").iterdir()))
    content["conditions"]["tensorflow"] = "2.0.0"
    write_archive(newest, content)
    ppo_db.train(copy, resume=True)
    assert "tensorflow changed from 2.0.0" in capsys.readouterr().out


def test_evaluations_and_the_best_model_resume_exactly(tmp_path):
    settings = TINY_CARTPOLE | {"eval_every": 1, "eval_episodes": 3, "lr": 0.05}
    ppo_db.train(tmp_path / "whole", **settings, num_timesteps=256)
    scores = [float(row["score"]) for row in read_rows(tmp_path / "whole/eval.csv")]
    best = scores.index(max(scores)) + 1
    assert best < len(scores), "the break must come after the best evaluation, which a resume could forget"
    ppo_db.train(tmp_path / "broken", **settings, num_timesteps=32 * best)
    ppo_db.train(tmp_path / "broken", resume=True, num_timesteps=256)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_a_run_is_never_overwritten(whole):
    with pytest.raises(UsageError, match="Add --resume"):
        ppo_db.train(whole, **TINY_CARTPOLE)


def test_an_env_that_cannot_be_saved_restarts_and_says_so(tmp_path, capsys):
    ppo_db.train(tmp_path, **TINY_CARTPOLE | {"env": "tests.toys:Forgetful-v0"}, num_timesteps=32)
    assert ppo_db.train(tmp_path, resume=True, num_timesteps=64).steps == 64
    assert "2 env(s) could not be restored" in capsys.readouterr().out


def test_a_run_that_is_killed_ends_the_same():
    result = run(
        sys.executable, ROOT / "scripts/kill_and_resume.py", "--kills", 1, "--env", "CartPole-v1", "--bonus", "none"
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "1 kills" in result.stdout


def test_a_run_cannot_be_made_shorter_than_it_is(whole, copy):
    with pytest.raises(UsageError, match="cannot shrink to 32: the run has made 128 steps"):
        ppo_db.train(copy, resume=True, num_timesteps=32)
    assert (copy / "config.toml").read_text() == (whole / "config.toml").read_text()
