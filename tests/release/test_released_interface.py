"""The Python examples and commands that the manual of 0.1.0 showed. Only their sizes are cut. They stay for good."""

import functools
import shlex
import shutil

import numpy as np
import pytest

import ppo_db
from ppo_db.cli.main import COMMANDS, main, parse
from ppo_db.config.names import RESERVED_SETTINGS
from ppo_db.config.sources import read_toml
from ppo_db_envs import AtariEnv, AtariOptions
from tests.support import DATA, TINY_ATARI, TINY_CARTPOLE, flags, read_rows

RELEASE = DATA / "release-0.1.0"
PUBLIC_NAMES = """Agent Bonus BonusLoss CnnPolicy Config DynamicBottleneck PpoOptimizer RewardForwardFilter Rollout
    Settings ShmemVecEnv TrainingFailure UsageError check_bonus configure evaluate load_agent load_runs make_encoder
    train"""
TRAINING_COMMANDS = """
--preset quick
--env CartPole-v1 --algo trpo
--env MontezumaRevenge --preset paper --total-envs 128
--env Breakout --randomBoxNoise --bonus icm --normalize_features
--env MountainCar-v0 --bonus rnd --update_proportion 0.5 --warmup_steps 3
--env Pendulum-v1 --env_kwargs '{"g": 9.81}'
--env examples.hidden_velocity:HiddenVelocityCartPole-v1 --recurrent
--env Acrobot-v1 --bonus db --ext_coeff 0 --num_timesteps 2e4 --eval-every 10
--env MountainCar-v0 --bonus examples.autoencoder_bonus:AutoencoderBonus --code_width 16
--loss_kl_weight 0 --loss_l2_weight 0 --loss_nce_weight 0 --no_momentum --project_mean --db_grad_clip 0 --aug
--exact_targets --momentum_tau 0.1 --stickyAtari --pixelNoise --lambda 0.9 --max-time 23:50:00
--bonus disagreement --ensemble_size 3
--preset cb --cb_game_rewards --cb_beta 0.1
--preset ppo-atari --algo a2c --max_kl 0.1 --cg_iterations 3 --cg_damping 0
--preset random --clip_range 0.3
""".strip().splitlines()
OTHER_COMMANDS = {
    "eval": "run --episodes 30 --variant box --json --seed 1 --greedy",
    "video": "run --steps 9 --out a.webm --variant box --seed 1 --greedy",
    "plot": "runs --y bonus_mean --x time --group-by method,variant --bins 5 --out bonus.svg",
    "report": "runs --out report.html",
    "stats": "runs --follow --json",
    "audit": "run --noise pixel --episodes 8 --steps 150 --draws 4 --seed 1 --json",
    "sweep": "paper --out p --games A --variants box --bonuses db --seeds 0 --set num_timesteps=1e7 --dry-run --slurm",
    "benchmark": "--updates 1 --json --env Pong",
    "doctor": "",
}


@pytest.mark.parametrize("name", PUBLIC_NAMES.split())
def test_the_public_names(name):
    assert name in ppo_db.__all__
    assert getattr(ppo_db, name).__name__ == name


@pytest.mark.parametrize("command", TRAINING_COMMANDS)
def test_the_training_commands(command):
    settings = vars(parse(["train", *shlex.split(command)])[1])
    assert [settings.pop(name) for name in ("out", "resume", "quiet")] == [None, False, False]
    assert ppo_db.configure(**settings).flat().keys() >= RESERVED_SETTINGS - {"workers", "ext_gamma"}


@pytest.mark.parametrize("command", OTHER_COMMANDS)
def test_the_other_commands(command):
    assert command in COMMANDS
    assert parse([command, *OTHER_COMMANDS[command].split()])[0].__name__ == f"ppo_db.cli.{command}"


def test_every_setting_is_a_flag_and_an_attribute_of_the_config():
    stored = read_toml(RELEASE / "trpo/config.toml")
    assert RESERVED_SETTINGS - stored.keys() == {"workers", "ext_gamma"}
    settings = vars(parse(["train", *flags(**stored)])[1])
    config = ppo_db.configure(**{name: settings[name] for name in stored})
    assert {name: getattr(config, name) for name in stored} == stored
    assert ppo_db.Config(**stored).max_kl == 0.01


def test_the_readmes_example(tmp_path):
    run = ppo_db.train(tmp_path / "car", env="MountainCar-v0", bonus="rnd", num_timesteps=1_000)
    agent = ppo_db.load_agent(run)
    assert [episode.score for episode in ppo_db.evaluate(agent, episodes=3)] == [-200] * 3
    assert (run.folder, run.state, run.steps) == (tmp_path / "car", "finished", 1024)

    seen = np.zeros((5, 2), np.float32)
    decision = agent.act(seen, np.random.default_rng(0), None)
    assert [part.shape for part in decision] == [(5,), (5,), (5, 2), (5, 0)]
    assert (agent.logits(seen).shape, agent.score(seen, decision.actions, seen).shape) == ((5, 3), (5,))

    runs = ppo_db.load_runs(tmp_path, columns=["eprew", "bonus_mean"])
    assert runs.summary.groupby(["game", "method"]).final_score.mean().index.tolist() == [("MountainCar-v0", "rnd")]


def test_the_loop_of_your_own():
    config = ppo_db.configure(env="Breakout", box_noise=True, input_scaling="unit", **TINY_ATARI)
    factory = functools.partial(AtariEnv, "Breakout", AtariOptions(box_noise=True))
    with ppo_db.ShmemVecEnv(factory, 8, workers=2) as envs:
        envs.reset(range(8))
        agent = ppo_db.Agent(config, envs.spec)
        optimizer = ppo_db.PpoOptimizer(agent, ppo_db.Rollout(envs, agent.actor, config.rollout_steps))
        assert optimizer.step()["bonus_mean"] == pytest.approx(16.10824, rel=1e-3)


def test_a_plug_in_keeps_the_names_of_its_flags_and_columns(tmp_path):
    own = "--bonus tests.release.plugin:Squatter --hidden 5 --batch-size 3 --tau 0 --episodic --info_keys 2"
    assert main(["train", *own.split(), *flags(**TINY_CARTPOLE, num_timesteps=32, out=tmp_path / "run")]) == 0
    folder = shutil.copytree(tmp_path / "run", tmp_path / "resumed")
    assert main(["train", "--out", str(folder), "--resume", "--episodic", "--num_timesteps", "64"]) == 0
    expected = {"hidden": 5, "batch_size": 3, "tau": 0, "episodic": True, "info_keys": 2}
    assert ppo_db.load_agent(folder).config.bonus_settings == expected
    assert [(row["bonus_mean"], row["coverage"]) for row in read_rows(folder / "progress.csv")] == [("3.0", "3.0")] * 2
