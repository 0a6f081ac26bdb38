import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ppo_db
from ppo_db.version import commit
from tests.support import (
    DATA,
    PPO_DB,
    ROOT,
    TINY_CARTPOLE,
    assert_documented,
    assert_same_run,
    flags,
    read_rows,
    run,
    untimed_rows,
)

ORIGINAL_COMMAND = """
    --env MontezumaRevengeNoFrameskip-v4 --env_kind atari --max-episode-steps 6 --noop_max 30 --stickyAtari --pixelNoise
    --randomBoxNoise --envs_per_process 2 --nsteps_per_seg 2 --nsegs_per_env 2 --nlumps 2 --gamma 0.99 --lambda 0.95
    --lr 1e-4 --nepochs 2 --nminibatches 2 --ent_coeff 0.001 --norm_adv 1 --norm_rew 1 --use_news 0 --ext_coeff 0
    --int_coeff 1 --loss_kl_weight 0.2 --loss_nce_weight 0.1 --loss_l2_weight 0.1 --momentum_tau 0.001 --aug
    --num_timesteps 2e1 --seed 0 --comments first/try --save_freq 1.6e1 --save_period --exp_name x --dyn_from_pixels 0
    --layernorm 0 --scaling_steps 20
"""


def test_the_originals_command_line_gives_a_whole_run_folder(tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError('one process needs no MPI')")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = run(sys.executable, ROOT / "scripts/run.py", *ORIGINAL_COMMAND.split(), cwd=tmp_path, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    assert "effective minibatch 4; 3 contrastive negatives" in result.stdout
    assert "\x1b" not in result.stdout

    (folder,) = (tmp_path / "runs").glob("MontezumaRevenge_db_*first_try*-0")
    rows = read_rows(folder / "progress.csv")
    assert [(row["tcount"], row["frames"], row["eplen"]) for row in rows] == [
        ("8", "32", ""),
        ("16", "64", "6.0"),
        ("24", "96", "6.0"),
    ]
    assert rows[0].keys() >= read_rows(DATA / "original-run/progress.csv")[0].keys()
    assert (rows[1]["visited_rooms"], rows[1]["rooms_seen"]) == ("1", "1")
    assert_documented(folder)
    assert [episode["l"] for episode in read_rows(folder / "monitor.csv")] == ["6"] * 4
    assert [path.name for path in (folder / "models").iterdir()] == ["model-000000000016.npz"]
    assert json.loads((folder / "status.json").read_text())["state"] == "finished"
    about = json.loads((folder / "run.json").read_text())
    assert (about["format"], about["commit"], about["versions"]["ppo-db"]) == (2, commit(), ppo_db.__version__)
    assert "tensorflow" in about["versions"]
    events = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("bonus_mean")
    assert [event.value for event in events] == pytest.approx([float(row["bonus_mean"]) for row in rows])


def test_the_seed_alone_decides_a_run_and_0_is_a_seed_like_any_other(tmp_path):
    cases = {"first": {}, "again": {"workers": 2, "comments": "leaves --out alone"}, "other": {"seed": 1}}
    for name, settings in cases.items():
        ppo_db.train(tmp_path / name, **TINY_CARTPOLE | settings, num_timesteps=96)
    assert_same_run(tmp_path / "first", tmp_path / "again")
    assert untimed_rows(tmp_path / "first/progress.csv") != untimed_rows(tmp_path / "other/progress.csv")


def test_a_new_process_gets_the_same_logits_and_bonus(tmp_path, monkeypatch):
    agents, step = [], ppo_db.PpoOptimizer.step
    monkeypatch.setattr(ppo_db.PpoOptimizer, "step", lambda self: agents.append(self.agent) or step(self))
    folder = ppo_db.train(tmp_path / "run", **TINY_CARTPOLE, bonus="db", num_timesteps=64)
    program = f"""
import json, ppo_db, numpy as np
agent, seen = ppo_db.load_agent({os.fspath(folder)!r}), np.eye(4, dtype=np.float32)
print(json.dumps([agent.logits(seen).tolist(), agent.score(seen, [0, 1, 0, 1], seen).tolist()]))
"""
    seen = np.eye(4, dtype=np.float32)
    expected = [agents[0].logits(seen).tolist(), agents[0].score(seen, [0, 1, 0, 1], seen).tolist()]
    loaded = run(sys.executable, "-c", program)
    assert (json.loads(loaded.stdout), loaded.stderr) == (expected, "")


def test_a_terminal_shows_a_bar_and_a_profile_is_written(tmp_path):
    ours, theirs = pty.openpty()
    command = [*PPO_DB, "train", *flags(**TINY_CARTPOLE, num_timesteps=96, out=tmp_path / "run", profile=1)]
    assert subprocess.run(command, stdout=theirs, env=os.environ | {"TERM": "xterm"}, timeout=240).returncode == 0
    shown = os.read(ours, 2**16).decode(errors="replace")
    os.close(ours), os.close(theirs)
    assert re.search(r"━.*100%.* score [\d.]+ .* steps/s .* left", shown)
    assert list(tmp_path.glob("run/tensorboard/plugins/profile/*/*.xplane.pb"))


def test_uniform_play_records_100_episodes(tmp_path):
    ppo_db.train(tmp_path, env="CartPole-v1", preset="random")
    scores = [float(episode["r"]) for episode in read_rows(tmp_path / "monitor.csv")]
    assert len(scores) == 100
    assert 18 < np.mean(scores) < 27


def test_ppo_learns_cartpole(tmp_path):
    ppo_db.train(tmp_path, env="CartPole-v1", num_timesteps=25_000)
    assert np.mean([episode.score for episode in ppo_db.evaluate(ppo_db.load_agent(tmp_path))]) > 150
