"""Bad input ends with status 2 and one line that names it, before TensorFlow loads or a folder is made."""

import os
import shlex
import sys

import pytest

from ppo_db.cli.main import main
from tests.support import environment, run

REFUSALS = {
    "--env Brekout": "'Brekout'. Did you mean Breakout?",
    "--env CartPol-v1": "Did you mean CartPole-v1?",
    "--env nowhere:Thing-v0": "cannot make the env 'nowhere:Thing-v0'",
    "--env CartPole-v1 --env_kwargs '{\"wings\": 2}'": "wings",
    "--env CartPole-v1 --env_kwargs wings=2": "JSON object",
    "--env CartPole-v1 --pixelNoise": "pixel_noise applies only to Atari",
    "--env ALE/Pong-v5 --sticky 0": "promises sticky actions",
    "--env_kind mario": "'mario' is not supported",
    "--preset papr": "Did you mean paper?",
    "--config nowhere.toml": "cannot read nowhere.toml",
    "--gama 0.9": "Did you mean gamma?",
    "--gamma 1.5": "gamma cannot be '1.5': it should be less than or equal to 1",
    "--lr nan": "lr cannot be 'nan'",
    "--lr -1e-4": "lr cannot be '-1e-4'",
    "--seed -1": "seed cannot be '-1'",
    "--num_timesteps 1.5": "num_timesteps cannot be '1.5'",
    "--max-time soon": "max_time cannot be 'soon'",
    "--envs_per_process 12": "Use --nminibatches 4 or 6 or 12",
    "--nlumps 5": "nlumps 5 does not divide 128",
    "--envs_per_process 65536 --nsteps_per_seg 4096": "GB for the rollout",
    "--bonus rdn": "unknown bonus 'rdn'",
    "--bonus nowhere:Bonus": "cannot import the bonus 'nowhere:Bonus'",
    "--bonus icm --momentum_tau 0.1": "momentum_tau is a setting of the bonus db or db-episodic, not of icm",
    "--algo trpo --recurrent": "recurrent works with ppo, a2c, a3c, ddpg or td3, not with trpo",
    "--init-from nowhere": "nowhere is not a ppo-db run",
    "--preset ppo-atari --num_timesteps 4e7": "the learning rate reaches 0 at anneal_steps 10,000,000",
    "--preset ppo-atari --env CartPole-v1 --network mlp": "Use --input_scaling running",
    "--bonus none --game_reward zero": "ext_coeff weighs nothing",
    "--resume": "Give it with --out",
    f"--out {os.devnull}/run": "cannot write to",
}


@pytest.mark.parametrize("arguments", REFUSALS)
def test_a_refusal_names_the_value_and_leaves_nothing(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", *shlex.split(arguments)]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert REFUSALS[arguments] in message
    assert not list(tmp_path.iterdir())


def test_a_taken_folder_is_left_alone(tmp_path, capsys):
    (tmp_path / "thesis.tex").write_text("years of work")
    assert main(["train", "--out", str(tmp_path), "--resume"]) == 2
    assert "it holds thesis.tex" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_missing_extra_gets_its_install_line(monkeypatch, capsys):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert main(["train", "--env", "InvertedPendulum-v5"]) == 2
    assert 'pip install ".[mujoco]"' in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["--help"], ["--envs_per_process", "1e7"]])
def test_answers_come_before_tensorflow_loads(arguments):
    result = run(sys.executable, "-X", "importtime", "-m", "ppo_db", "train", *arguments)
    assert "ppo_db.config.schema" in result.stderr
    assert " tensorflow" not in result.stderr


def test_help_survives_an_output_that_has_no_greek():
    result = run(
        sys.executable, "-m", "ppo_db", "train", "--help-all", env=environment() | {"PYTHONIOENCODING": "ascii"}
    )
    assert "Adam's ?." in result.stdout
