"""Prints the steps/s of one peer. It runs in the peers' environment, where ppo-db is not installed."""

import argparse
import json
import time
from typing import Any

import ale_py
import gymnasium
import numpy as np


def ale_native(settings: dict[str, Any]) -> float:
    """Emulation and frames alone, in C++ threads."""
    count, steps = settings["envs_per_process"], settings["nsteps_per_seg"]
    envs = ale_py.AtariVectorEnv("breakout", num_envs=count)
    envs.reset(seed=0)
    started = time.perf_counter()
    for actions in np.random.default_rng(0).integers(4, size=(steps, count)):
        envs.step(actions)
    return count * steps / (time.perf_counter() - started)


def stable_baselines3(settings: dict[str, Any]) -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    gymnasium.register_envs(ale_py)
    count, atari = settings["envs_per_process"], settings["env_kind"] == "atari"
    per_update = count * settings["nsteps_per_seg"]
    model = PPO(
        "CnnPolicy" if atari else "MlpPolicy",
        VecFrameStack(make_atari_env(settings["env"], count, seed=0), 4)
        if atari
        else VecNormalize(make_vec_env(settings["env"], count, seed=0)),
        learning_rate=settings["lr"],
        n_steps=settings["nsteps_per_seg"],
        batch_size=per_update // settings["nminibatches"],
        n_epochs=settings["nepochs"],
        clip_range=settings["clip_range"],
        ent_coef=settings["ent_coeff"],
        seed=0,
        device="cpu",
    )
    return _after_the_first_update(model, settings)


def stable_baselines3_replay(settings: dict[str, Any]) -> float:
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env

    count, steps = settings["envs_per_process"], settings["nsteps_per_seg"]
    of_dqn = {"target_update_interval": settings["target_every"]} if "target_every" in settings else {}
    model = getattr(stable_baselines3, settings["algo"].upper())(
        "MlpPolicy",
        make_vec_env(settings["env"], count, seed=0),
        learning_rate=settings["lr"],
        buffer_size=settings["replay_size"],
        learning_starts=settings["learning_starts"],
        batch_size=settings["batch_size"],
        train_freq=steps,
        gradient_steps=round(count * steps * settings["replay_ratio"]),
        policy_kwargs={"net_arch": settings["hidden"]},
        seed=0,
        device="cpu",
        **of_dqn,
    )
    return _after_the_first_update(model, settings)


def _after_the_first_update(model: Any, settings: dict[str, Any]) -> float:
    per_update = settings["envs_per_process"] * settings["nsteps_per_seg"] * settings["nsegs_per_env"]
    model.learn(per_update)
    steps, started = settings["num_timesteps"] - per_update, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - started)


if __name__ == "__main__":
    peers = {
        "ale-native": ale_native,
        "stable-baselines3": stable_baselines3,
        "stable-baselines3-replay": stable_baselines3_replay,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("settings", type=json.loads, help="A ppo-db run's settings, as JSON.")
    options = parser.parse_args()
    print(peers[options.peer](options.settings))
