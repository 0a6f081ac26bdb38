"""A run warns wherever it behaves differently than its user may expect. What is too large is refused at once."""

import json
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import ppo_db
from ppo_db.cli.main import main
from ppo_db.jobs.request import checked_request
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.records import Reached, Records
from tests.odd_envs import Solitary, odd
from tests.support import TINY_CARTPOLE, read_rows, rewound, run


def warnings(file=None, **settings):
    return " ".join(checked_request(None, file, settings).warnings)


@pytest.mark.parametrize(
    ("settings", "notice"),
    [
        ({"env": "MiniGrid-GoToDoor-5x5-v0"}, "the mission is dropped, though it differs"),
        ({"env": "BabyAI-GoToLocal-v0"}, "the mission is dropped"),
        ({"env": "CartPole-v1", "algo": "a2c", "nepochs": 3}, "a2c takes 3 unclipped gradient steps"),
        (odd("Heater") | {"scale_actions": False}, "does not suit their bounds"),
        (odd("Screen", shape=[32, 32, 3]), "shape (32, 32, 3) is flattened"),
    ],
)
def test_a_notice(settings, notice):
    assert notice in warnings(**settings)


@pytest.mark.parametrize("env", ["MiniGrid-DoorKey-5x5-v0", "ALE/Pong-v5", "PongNoFrameskip-v4", "CartPole-v1"])
def test_no_notice_where_nothing_is_lost(env):
    assert not warnings(env=env, envs_per_process=8)


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward"])
def test_a_normalising_wrapper_is_refused_unless_the_run_is_stored(wrapper, tmp_path):
    with pytest.raises(
        ppo_db.UsageError, match=f"{wrapper} keeps statistics .* --input_scaling running and --norm_rew"
    ):
        warnings(env="CartPole-v1", wrapper=wrapper)
    folder = RunFolder(tmp_path)
    folder.write_about({})
    folder.write_config(ppo_db.configure(env="CartPole-v1", wrapper=wrapper))
    assert f"{wrapper} keeps statistics that are not saved" in checked_request(folder, None, {}).warnings[0]


def test_an_empty_config_file_is_noted(tmp_path):
    (tmp_path / "mine.toml").write_text("# lr = 1\n")
    assert "mine.toml holds no settings" in warnings(tmp_path / "mine.toml", env="CartPole-v1")


def test_a_preset_for_ppo_leaves_a2c_its_one_step():
    a2c, ppo = (ppo_db.configure(preset="ppo-atari", algo=algo) for algo in ("a2c", "ppo"))
    assert (a2c.nepochs, a2c.nminibatches, ppo.nepochs, ppo.nminibatches) == (1, 1, 4, 4)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("run"), **TINY_CARTPOLE, checkpoint_every=2, num_timesteps=128).folder


@pytest.mark.parametrize(
    ("change", "inherited"),
    [({}, True), ({"gamma": 0.5}, False), ({"bonus": "rnd", "two_streams": False}, False), ({"ext_coeff": -1}, False)],
)
def test_a_value_head_is_inherited_only_where_it_means_the_same(parent, change, inherited, tmp_path):
    child = ppo_db.train(tmp_path, **TINY_CARTPOLE | change, init_from=parent, seed=1, lr=1e-9, num_timesteps=32)
    before, after = ppo_db.load_agent(parent).get_state(), ppo_db.load_agent(child).get_state()
    assert np.allclose(before["policy/logits/kernel"], after["policy/logits/kernel"], atol=1e-6)
    assert np.allclose(before["policy/value/kernel"], after["policy/value/kernel"], atol=1e-6) == inherited


def test_a_running_tensorboard_follows_a_resume_and_shows_no_step_twice(parent, tmp_path):
    folder = rewound(parent, tmp_path / "run")
    board = EventAccumulator(str(folder / "tensorboard"))

    def steps():
        return [event.step for event in board.Reload().Tensors("opt_ent")]

    assert steps() == [32, 64, 96, 128]
    for last in (160, 192):
        ppo_db.train(folder, resume=True, num_timesteps=last)
        assert steps() == list(range(32, last + 1, 32))
    assert len(list((folder / "tensorboard").iterdir())) == 1


def test_a_run_notes_another_count_of_ranks(parent, tmp_path):
    folder = RunFolder(shutil.copytree(parent, tmp_path / "run"))
    folder.write_about(folder.read_about() | {"ranks": 3})
    ppo_db.train(folder.path, resume=True, num_timesteps=160)
    about = folder.read_about()
    assert (about["ranks"], about["rank_changes"]) == (1, [{"steps": 128, "before": 3, "after": 1}])


def test_cutting_tables_holds_no_more_of_a_long_one_than_of_a_short_one(tmp_path):
    def peak(episodes):
        folder = RunFolder(tmp_path / str(episodes))
        folder.path.mkdir()
        folder.monitor.write_text("#{}\nr,l,t,step\n" + "".join(f"1,1,1,{step}\n" for step in range(episodes)))
        tracemalloc.start()
        Records(folder, "Any-v0", Reached(0, episodes - 3, episodes - 2), pytest.fail).cut()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(read_rows(folder.monitor)) == episodes - 2
        return most

    assert peak(20_000) < 2 * peak(2_000)


def test_eval_counts_the_episodes_that_it_cut(tmp_path, capsys):
    ppo_db.train(tmp_path, **TINY_CARTPOLE | odd("Endless"), num_timesteps=32, quiet=True)
    assert main(["eval", str(tmp_path), "--episodes", "20", "--max-steps", "7"]) == 0
    assert "20 episodes cut at 7 steps" in capsys.readouterr().out
    assert main(["eval", str(tmp_path), "--episodes", "20", "--max-steps", "7", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["cut"], result["scores"]) == (20, [7] * 20)


def test_an_env_that_allows_one_instance_per_process_is_evaluated(tmp_path, capsys):
    settings = TINY_CARTPOLE | odd("Solitary") | {"envs_per_process": 1, "num_timesteps": 16}
    ppo_db.train(tmp_path, **settings, eval_every=1, eval_episodes=1, quiet=True)
    assert main(["eval", str(tmp_path), "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lengths"] == [10, 10]
    assert not Solitary.is_open


def test_an_envs_failure_in_eval_is_one_line(tmp_path, capsys):
    env = {"env": "tests.toys:Faulty-v0", "env_kwargs": {"fault": "raise", "trigger": str(tmp_path / "now")}}
    ppo_db.train(tmp_path / "run", **TINY_CARTPOLE | env, num_timesteps=32, quiet=True)
    (tmp_path / "now").touch()
    assert main(["eval", str(tmp_path / "run")]) == 1
    assert capsys.readouterr().err.splitlines()[1:] == ["ppo-db: error: env 0 failed: KeyError: 'no such lever'"]


def test_a_failure_before_the_first_checkpoint_promises_none(tmp_path):
    with pytest.raises(ppo_db.TrainingFailure, match="four values") as failure:
        ppo_db.train(tmp_path, **odd("OldStep"))
    assert "checkpoint" not in str(failure.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "CartPole-v1", "envs_per_process": 1e6}, "envs_per_process cannot be 1,000,000. The limit is 65,536"),
        ({"bonus": "disagreement", "ensemble_size": 1e6}, "ensemble_size cannot be 1,000,000. The limit is 256"),
        ({"scaling_steps": 1e12}, "scaling_steps cannot be"),
        ({"env": "CartPole-v1", "nsteps_per_seg": 1e12}, "need more memory .* Lower --envs_per_process or --nsteps"),
        (odd("Huge", what="actions"), "has 1,000,000,000 choices or numbers. The limit is 1,000,000"),
        (odd("Huge", what="states"), r"shape \(1000000000,\), need more memory than the limit here of 32.0 GB"),
        (odd("Huge", what="image"), r"shape \(2000, 2000, 3\), .* Wrap the env so that its observations"),
    ],
)
def test_what_is_too_large_is_refused_with_its_limit(settings, message, tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_db.jobs.limits.memory_limit", lambda ranks: 32e9)
    with pytest.raises(ppo_db.UsageError, match=message):
        ppo_db.train(tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())


def test_too_many_episodes_are_refused(parent, capsys):
    assert main(["eval", str(parent), "--episodes", "1000000000"]) == 2
    assert "1,000,000" in capsys.readouterr().err.replace("1,000,000,000", "")


def test_a_limit_on_the_address_space_counts(tmp_path):
    command = f"ulimit -v 4000000; {sys.executable} -m ppo_db train --envs_per_process 8192 --out {tmp_path}/run"
    result = run("bash", "-c", command)
    assert (result.returncode, "the limit here of 4.1 GB" in result.stderr) == (2, True), result.stderr
