"""The pinned runs. This module uses only what 0.1.0 had, so that any release can run it:

python -m tests.release.runs begin|continue FOLDER NAME...
"""

import sys
from pathlib import Path

import ppo_db

UPDATES_BEFORE, UPDATES_AFTER = 2, 2

_CARTPOLE = {"env": "CartPole-v1", "total_envs": 4, "nsteps_per_seg": 16, "scaling_steps": 50, "max_episode_steps": 14}
_SHORT = _CARTPOLE | {"nepochs": 2, "nminibatches": 2}
_PENDULUM = _SHORT | {"env": "Pendulum-v1"}
_ATARI = {"total_envs": 2, "nsteps_per_seg": 4, "nminibatches": 2, "nepochs": 2, "scaling_steps": 20, "workers": 0}
_PLUGIN = {"bonus": "tests.release.plugin:Squatter", "hidden": 3, "batch_size": 2, "tau": 0.25, "episodic": True}

WITH_CHECKPOINT = {
    "ppo": _SHORT | {"eval_every": 1, "eval_episodes": 2, "anneal_steps": 1000},
    "a2c": _CARTPOLE | {"algo": "a2c"},
    "vpg": _PENDULUM | {"algo": "vpg"},
    "npg": _SHORT | {"algo": "npg"},
    "trpo": _PENDULUM | {"algo": "trpo"},
    "random": _CARTPOLE | {"algo": "random"},
    "gru": _SHORT | {"recurrent": True, "nsteps_per_seg": 8, "nsegs_per_env": 2},
    "plug-in": _SHORT | _PLUGIN,
    "two-ranks": _SHORT | _PLUGIN | {"ext_coeff": 0},
}
WITHOUT_CHECKPOINT = {
    "db": _SHORT | {"bonus": "db", "ext_coeff": 0},
    "icm": _PENDULUM | {"bonus": "icm"},
    "random-features": _SHORT | {"bonus": "random-features", "two_streams": False},
    "disagreement": _SHORT | {"bonus": "disagreement", "ensemble_size": 2},
    "rnd": _SHORT | {"bonus": "rnd", "warmup_steps": 8},
    "cb": _SHORT | {"bonus": "cb", "warmup_steps": 8, "cb_game_rewards": True},
    "atari": _ATARI | {"preset": "paper", "max_episode_steps": 7},
}
"""Their weights take megabytes, so the tests train them from their stored config."""
RUNS = WITH_CHECKPOINT | WITHOUT_CHECKPOINT
RANKS = dict.fromkeys(RUNS, 1) | {"two-ranks": 2}


def steps_after(name, updates):
    settings = RUNS[name]
    return updates * settings["total_envs"] * settings["nsteps_per_seg"] * settings.get("nsegs_per_env", 1)


def begin(folder, name):
    ppo_db.train(folder / name, **RUNS[name], num_timesteps=steps_after(name, UPDATES_BEFORE), quiet=True)


def continue_(folder, name):
    steps = steps_after(name, UPDATES_BEFORE + UPDATES_AFTER)
    ppo_db.train(folder / name, resume=True, num_timesteps=steps, quiet=True)


if __name__ == "__main__":
    action, folder, *names = sys.argv[1:]
    for name in names:
        {"begin": begin, "continue": continue_}[action](Path(folder), name)
