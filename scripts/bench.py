"""Speed and memory beside peers, and of one setting beside another. It takes about half an hour on two cores."""

import argparse
import contextlib
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, median
from typing import Any

import ale_py
import numpy as np

from ppo_db.compute.machine import cpu_has_bfloat16
from ppo_db.config.resolve import configure
from ppo_db.config.run_config import Config
from ppo_db.diagnostics import probes
from ppo_db.diagnostics.benchmark import hardware, share, time_training, timed_config
from ppo_db.vector_envs import make_envs

TWO_RANKS = (str(Path(sys.executable).with_name("mpiexec")), "-n", "2")
SHORT: dict[str, Any] = {"updates": 1, "envs_per_process": 32, "nminibatches": 2, "scaling_steps": 100}
"""The default's minibatch of 2,048 and its work per step, in a quarter of the time."""
ROUNDS = 3
"""Close rivals take turns this often, and the median ratio counts, since a shared machine's speed drifts."""
EMULATOR_TURNS = 15
FRAME_BYTES = 84 * 84

Figures = Iterator[tuple[str, float]]


def timed(updates: int = 2, ranks: int = 1, **settings: Any) -> dict[str, Any]:
    result = time_training(timed_config(updates, ranks, **settings), TWO_RANKS if ranks == 2 else ())
    print(json.dumps(settings | result), file=sys.stderr, flush=True)
    return result


def speed(**settings: Any) -> float:
    return timed(**settings)["steps_per_second"]


def peer_speed(python: str, peer: str, config: Config) -> float:
    command = [python, str(Path(__file__).with_name("peers.py")), peer, json.dumps(config.flat())]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def default(peers: str) -> Figures:
    before, result, after = probes.ask(probes.matmul_rate), timed(), probes.ask(probes.matmul_rate)
    config = timed_config(2, 1)
    yield "matrix multiply before, GFLOP/s", before
    yield "matrix multiply after, GFLOP/s", after
    yield "default, steps/s", result["steps_per_second"]
    yield "default, share", share(config, result["steps_per_second"], fmean([before, after])) or 0
    yield "default, peak GB", result["peak_memory_gb"]
    yield "default, start-up / update", result["start_up_seconds"] / result["update_seconds"]
    yield "default, seconds to save", result["checkpoint_seconds"]
    collecting = config.envs_per_process * config.rollout_steps / result["phase_seconds"]["collect"]
    yield "collection with the policy, steps/s", collecting
    yield "ale-py's native env with no policy, steps/s", peer_speed(peers, "ale-native", config)


def emulators(peers: str) -> Figures:
    """Both are in this process, so that their turns can be a second long."""
    for game in ("breakout", "montezuma_revenge"):
        config, rng = configure(env=game), np.random.default_rng(0)
        count = config.envs_per_process
        with make_envs(config) as ours, contextlib.closing(ale_py.AtariVectorEnv(game, num_envs=count)) as native:
            ours.reset(range(count))
            native.reset(seed=0)
            turns = [
                (random_play(ours.step, actions), random_play(native.step, actions))
                for actions in rng.integers(ours.spec.action.size, size=(EMULATOR_TURNS, 24, count))
            ]
        yield f"{game} at random, steps/s", median(own for own, _ in turns)
        yield f"{game} / ale-py's native env, speed", median(own / theirs for own, theirs in turns)


def random_play(step: Callable[[np.ndarray], object], actions: np.ndarray) -> float:
    started = time.perf_counter()
    for row in actions:
        step(row)
    return actions.size / (time.perf_counter() - started)


def search(peers: str) -> Figures:
    """Times the first 30,000 steps of a default search, beside random play in the same workers."""
    config, rng = configure(algo="explore", env="MontezumaRevenge"), np.random.default_rng(0)
    rounds = []
    for _ in range(ROUNDS):
        with make_envs(config) as envs:
            envs.reset(range(envs.num_envs))
            bare = random_play(envs.step, rng.integers(envs.spec.action.size, size=(800, envs.num_envs)))
        with tempfile.TemporaryDirectory() as scratch:
            command = ["explore", "--env", config.env, "--num_timesteps", "3e4", "--out", scratch, "--quiet"]
            subprocess.run([sys.executable, "-m", "ppo_db", *command], check=True)
            *_, last = csv.DictReader(Path(scratch, "progress.csv").read_text().splitlines())
        rounds.append((float(last["tcount"]) / float(last["total_secs"]), bare))
    yield "search, steps/s", median(own for own, _ in rounds)
    yield "search / bare emulators, speed", median(own / bare for own, bare in rounds)


def variants(peers: str) -> Figures:
    rivals: dict[str, dict[str, Any]] = {
        "pixel / clean speed": {"pixel_noise": True},
        "box / clean speed": {"box_noise": True},
        "two ranks / one rank speed": {"ranks": 2, "envs_per_process": 16, "nminibatches": 1},
    }
    if cpu_has_bfloat16():
        rivals["bfloat16 / float32 speed"] = {"precision": "bfloat16"}
    ratios = defaultdict(list)
    for _ in range(ROUNDS):
        clean = speed(**SHORT)
        for name, settings in rivals.items():
            ratios[name].append(speed(**SHORT | settings) / clean)
    yield from ((name, median(values)) for name, values in ratios.items())
    yield "all-reduce over two ranks, ms", 1000 * probes.ask(probes.all_reduce, TWO_RANKS)["seconds"]


def sizes(peers: str) -> Figures:
    few, many = timed(4, envs_per_process=16, scaling_steps=100), timed(1, envs_per_process=160, scaling_steps=100)
    yield "160 / 16 envs, time per step", few["steps_per_second"] / many["steps_per_second"]
    yield "160 / 16 envs, peak memory", many["peak_memory_gb"] / few["peak_memory_gb"]
    yield "added memory per added env, MB", 1000 * (many["peak_memory_gb"] - few["peak_memory_gb"]) / (160 - 16)
    yield "its frames of one rollout, MB", (128 + 4) * FRAME_BYTES / 1e6


def plain_ppo(peers: str) -> Figures:
    cases: dict[str, dict[str, Any]] = {
        "ppo-atari": {"updates": 5, "preset": "ppo-atari"},
        "CartPole": {"updates": 50, "env": "CartPole-v1"},
    }
    yield from beside_stable_baselines3(peers, "stable-baselines3", cases)


def off_policy(peers: str) -> Figures:
    common = {"hidden": [128, 128]}  # The usual widths, spelt out for the peer.
    cases: dict[str, dict[str, Any]] = {
        "DQN on CartPole": {"updates": 20, "env": "CartPole-v1", "algo": "dqn", "n_step": 1, **common},
        "SAC on Pendulum": {"updates": 3, "env": "Pendulum-v1", "algo": "sac", **common},
    }
    yield from beside_stable_baselines3(peers, "stable-baselines3-replay", cases)


def replay(peers: str) -> Figures:
    """Fills a replay of 100,000 frames, saves it, and then trains on it for 10,240 more."""
    config = timed_config(54, 1, env="Breakout", algo="dqn", learning_starts=102_400)
    result = time_training(config.model_copy(update={"checkpoint_every": 50}))
    yield "DQN on Breakout with a full replay, peak GB", result["peak_memory_gb"]
    yield "its seconds to save 10,240 new frames", result["checkpoint_seconds"]


def beside_stable_baselines3(peers: str, peer: str, cases: dict[str, dict[str, Any]]) -> Figures:
    for name, settings in cases.items():
        config = timed_config(ranks=1, **settings)
        rounds = [(speed(**settings), peer_speed(peers, peer, config)) for _ in range(ROUNDS)]
        yield f"{name}, steps/s", median(ours for ours, _ in rounds)
        yield f"{name} / Stable-Baselines3 speed", median(ours / theirs for ours, theirs in rounds)


PARTS: dict[str, Callable[[str], Figures]] = {
    part.__name__: part for part in (default, emulators, search, variants, sizes, plain_ppo, off_policy, replay)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Each timed run's details go to standard error.")
    parser.add_argument("--peers", required=True, metavar="PYTHON", help="An interpreter with peers-requirements.txt.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    print(json.dumps(hardware()), flush=True)
    for name in options.only:
        for figure, value in PARTS[name](options.peers):
            print(f"{figure:<48}{value:>10,.2f}", flush=True)


if __name__ == "__main__":
    main()
