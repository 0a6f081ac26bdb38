"""Stores small runs with the release that is importable, as fixtures which later releases must open.

    PYTHONPATH=RELEASE:RELEASE/envs:RELEASE/rollouts python -P tests/release/freeze.py FOLDER

Beside the runs it writes expected.json: the release's own evaluation scores, and its settings for COMMANDS.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np

import ppo_db
from ppo_db.cli.main import main, parse

ROOT = Path(__file__).resolve().parents[2]
PLUG_IN = "tests.release.plugin:Squatter"

_SMALL = {"envs_per_process": 2, "nsteps_per_seg": 16, "scaling_steps": 20, "max_episode_steps": 14, "hidden": 8}
_PPO = _SMALL | {"env": "CartPole-v1", "nepochs": 2, "nminibatches": 2, "num_timesteps": 64}
_REPLAY = _SMALL | {"nsteps_per_seg": 4, "nsegs_per_env": 4, "num_timesteps": 64}
_REPLAY |= {"replay_size": 56, "learning_starts": 16, "batch_size": 4}
_MAZE = _PPO | {"env": "ppo-db/Maze-v0"}
_OWN = {"bonus": PLUG_IN, "hidden": 3, "batch_size": 2, "tau": 0.25, "episodic": True, "ppo-db.hidden": 8}

RUNS = {
    "ppo": _PPO | {"eval_every": 1, "eval_episodes": 2, "save_rollouts": 2},
    "dqn": _REPLAY | {"env": "CartPole-v1", "algo": "dqn"},
    "sac": _REPLAY | {"env": "Pendulum-v1", "algo": "sac"},
    "bc": {"env": "CartPole-v1", "algo": "bc", "demos": "tests/data/minari/balance-v0", "hidden": 8}
    | {"batch_size": 8, "rounds_per_update": 4, "num_timesteps": 64, "eval_episodes": 2, "max_episode_steps": 14},
    "team": _PPO | {"env": "mpe2.simple_spread_v4:parallel_env", "algo": "mappo"},
    "hierarchy": _PPO | {"env": "Pendulum-v1", "algo": "hierarchical-ppo", "position": "0,1", "subgoal_steps": 4},
    "memory": _MAZE | {"bonus": "count", "episodic": "first-visit"},
    "gail": _PPO | {"bonus": "gail", "demos": "tests/data/minari/balance-v0", "reward_hidden": 8},
    "plug-in": _PPO | _OWN,
    "plug-in-maze": _MAZE | _OWN,  # Both the plug-in and ppo-db log a column called coverage.
    "plug-in-dqn": _REPLAY
    | {"env": "CartPole-v1", "algo": "dqn"}
    | _OWN
    | {"bonus": "tests.release.plugin:ReplaySquatter", "ppo-db.batch_size": 4},
    "montezuma": _PPO
    | {"env": "MontezumaRevenge", "bonus": "none", "network": "mlp", "hidden": 1, "input_scaling": "unit"}
    | {"workers": 0},
}
STUDY = f"""games = ["CartPole-v1"]
bonuses = ["none", "{PLUG_IN}"]
seeds = [0]

[settings]
num_timesteps = 64
envs_per_process = 2
nsteps_per_seg = 16
nepochs = 2
scaling_steps = 20
max_episode_steps = 14
fuse_layers = false
"ppo-db.hidden" = 8

[bonus."{PLUG_IN}"]
hidden = 3
"""
COMMANDS = """
--seed 0
--preset quick
--env MontezumaRevenge --preset paper --total-envs 128
--env Seaquest --randomBoxNoise --stickyAtari --lambda 0.9
--env ALE/Pitfall-v5 --bonus icm --normalize_features
--env Breakout --bonus db-episodic
--env Venture --preset rnd --episodic e3b
--preset cb-reward-free
--preset ppo-atari --algo a2c
--preset random --env CartPole-v1
--env Pong --algo dqn
--env Breakout --algo c51 --bonus db
--env Pong --algo nstep-q --preset quick
--env Pong --algo acer --eager
--env CartPole-v1
--env CartPole-v1 --algo vpg
--env CartPole-v1 --algo a3c --recurrent
--env CartPole-v1 --algo trpo --hidden 128,128
--env CartPole-v1 --average_reward 0.01 --bonus rnd
--env CartPole-v1 --preset quick
--env MountainCar-v0 --bonus rnd --update_proportion 0.5
--env MountainCar-v0 --bonus e3b --two_streams
--env Pendulum-v1 --env_kwargs '{"g": 9.81}' --squash
--env Pendulum-v1 --algo sac --bonus icm
--env Pendulum-v1 --algo td3 --recurrent
--env Pendulum-v1 --algo ddpg --bonus gail --demos somewhere
--env CartPole-v1 --algo double-dqn --bonus rnd
--env CartPole-v1 --algo al
--env CartPole-v1 --algo pal
--env CartPole-v1 --algo c51
--env CartPole-v1 --algo nstep-q
--env CartPole-v1 --algo pcl
--env CartPole-v1 --bonus wasserstein --demos somewhere
--env CartPole-v1 --algo bc --demos somewhere
--env Pong --algo bail --demos somewhere
--env Pendulum-v1 --algo magail --demos somewhere
--env mpe2.simple_spread_v4:parallel_env --algo ippo --bonus rnd
--env Pendulum-v1 --algo hierarchical-ppo --position 0,1
--env ppo-db/Maze-TV-v0 --bonus db-episodic
--env ppo-db/DeepSea-v0 --bonus count --algo dqn
--env MiniGrid-DoorKey-8x8-v0 --preset minigrid
--env MiniGrid-Empty-5x5-v0 --envs_per_process 3 --bonus noveld
--env MiniGrid-Empty-5x5-v0 --wrapper minigrid.wrappers:RGBImgPartialObsWrapper --bonus ride
--env CartPole-v1 --bonus examples.autoencoder_bonus:AutoencoderBonus --code_width 16
--env ppo-db/Maze-v0 --bonus examples.episodic_bonus:NewPlaces
--env CartPole-v1 --network examples.residual_network:Residual --network_settings '{"blocks": 3}'
""".strip().splitlines()


def configured(command):
    settings = vars(parse(["train", *shlex.split(command)])[1])
    of_the_job = {"out", "resume", "change_ranks", "quiet"}
    return ppo_db.configure(**{name: settings[name] for name in settings.keys() - of_the_job})


def saved_bonus_and_its_next_scores(path, load=False):
    """A bonus for another learner, which counts two steps and is then saved or loaded."""
    bonus = ppo_db.make_bonus("count", gymnasium.make("FrozenLake-v1"), 2)
    step = np.array([0, 0]), np.array([1, 2]), np.array([0, 0]), np.array([False, False])
    if load:
        bonus.load(path)
    else:
        bonus.score(*step)
        bonus.save(path)
    return bonus.score(*step).tolist()


def freeze(folder):
    for name, settings in RUNS.items():
        ppo_db.train(folder / name, **settings, quiet=True)
    # A run that the first release began, and this one continued.
    shutil.copytree(ROOT / "tests/data/release-0.1.0/plug-in", folder / "continued")
    ppo_db.train(folder / "continued", resume=True, num_timesteps=192, quiet=True)
    (folder / "study.toml").write_text(STUDY)
    subprocess.run([sys.executable, "-P", "-m", "ppo_db", "sweep", folder / "study.toml", "--out", folder / "study"])
    assert main(["export", str(folder / "plug-in"), "--out", f"{folder}/exported/", "--episodes", "2"]) == 0

    models = sorted(folder.rglob("model.npz"))
    expected = {
        "scores": {
            str(model.parent.relative_to(folder)): [
                episode.score for episode in ppo_db.evaluate(ppo_db.load_agent(model.parent), 2)
            ]
            for model in models
        },
        "settings": {command: configured(command).flat() for command in COMMANDS},
        "saved bonus": saved_bonus_and_its_next_scores(folder / "bonus.npz"),
    }
    lines = [f"{json.dumps(name)}: {json.dumps(part, indent=0)}" for name, part in expected.items()]
    (folder / "expected.json").write_text("{" + ",\n".join(lines).replace(",\n", ", ").replace("}, ", "},\n") + "}\n")
    for model in models:
        # What tells of the machine, and the checkpoint of the untrained agent.
        for pattern in ("log*.txt", ".lock", "tensorboard/*", "checkpoints/update-000000000.npz"):
            for path in model.parent.glob(pattern):
                path.unlink()
    for path in folder.rglob("status.json"):
        status = json.loads(path.read_text()) | {"host": "host", "message": "Finished."}
        path.write_text(json.dumps(status) + "\n")
    (folder / "study/.study.lock").unlink()


if __name__ == "__main__":
    os.chdir(ROOT)  # The runs name a dataset and a plug-in relative to it.
    sys.path.append(str(ROOT))
    freeze(Path(sys.argv[1]))
