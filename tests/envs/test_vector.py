"""One suite for every vector env."""

import functools
import os
import signal

import numpy as np
import psutil
import pytest

from ppo_db_envs import AtariEnv, AtariOptions, EnvFailure, InProcessVecEnv, ShmemVecEnv
from tests.toys import Counter, Faulty, Forgetful, Imports

NOISY_BREAKOUT = functools.partial(AtariEnv, "Breakout", AtariOptions(pixel_noise=True, max_episode_steps=10))


@pytest.fixture(params=[InProcessVecEnv, ShmemVecEnv], ids=["here", "workers"])
def make(request):
    return request.param


def record(envs, actions):
    steps = (envs.step(row) for row in actions)
    return [(step.observations.tobytes(), step.rewards.tolist(), step.episodes) for step in steps]


def test_an_ended_env_resets_in_the_same_step(make):
    with make(functools.partial(Counter, limit=2), 3) as envs:
        envs.reset([0, 1, 2])
        step = envs.step([1, 2, 0])
        assert step.observations[:, 0].tolist() == [1, 0, 1]
        assert (step.terminated.tolist(), step.truncated.any()) == ([False, True, False], False)
        assert step.final_observations[1, 0] == 1
        step = envs.step([1, 1, 0])
        assert (step.terminated.any(), step.truncated.tolist()) == (False, [True, False, True])
        assert [episode[:3] for episode in step.episodes] == [(0, 2.0, 2), (2, 0.0, 2)]


def test_lumps_step_on_their_own(make):
    with make(Counter, 4, lumps=2) as envs:
        envs.reset(range(4))
        envs.send([1, 0], lump=0)
        envs.send([0, 1], lump=1)
        assert envs.wait(0).rewards.tolist() == [1, 0]
        envs.send([0, 0], lump=0)
        assert envs.wait(1).rewards.tolist() == [0, 1]
        envs.wait(0)
        assert envs.observations[:, 0].tolist() == [2, 2, 1, 1]


@pytest.mark.parametrize("factory", [Counter, NOISY_BREAKOUT], ids=["counter", "breakout"])
def test_state_moves_to_any_other_vector_env(factory):
    actions = np.random.default_rng(0).integers(3, size=(20, 3))
    with InProcessVecEnv(factory, 3) as envs:
        first = envs.reset([0, 1, 2])
        assert len({row.tobytes() for row in first}) == 3
        record(envs, actions[:7])
        state, expected = envs.get_state(), record(envs, actions[7:])
    with ShmemVecEnv(factory, 3, workers=2, spec=envs.spec) as envs:
        assert envs.set_state(state) == []
        state = envs.get_state()
        assert record(envs, actions[7:]) == expected
    with InProcessVecEnv(factory, 3, spec=envs.spec) as envs:
        assert envs.set_state(state) == []
        assert record(envs, actions[7:]) == expected


def test_envs_that_cannot_be_restored_are_named(make):
    with make(Forgetful, 2) as envs:
        envs.reset([0, 1])
        envs.step([0, 0])
        assert envs.set_state(envs.get_state()) == [0, 1]
        assert not envs.observations[:, 0].any()


@pytest.mark.parametrize(
    ("make", "fault", "cause"),
    [
        (ShmemVecEnv, "raise", "no such lever"),
        (InProcessVecEnv, "raise", "no such lever"),
        (InProcessVecEnv, "nan", "NaN"),
        (InProcessVecEnv, "shape", r"shape \(1,\)"),
        (InProcessVecEnv, "reward", "reward is inf"),
    ],
)
def test_a_broken_env_is_reported_with_its_index(make, fault, cause):
    with make(functools.partial(Faulty, fault), 2, lumps=2) as envs:
        envs.reset([0, 1])
        envs.send([0], lump=1)
        with pytest.raises(EnvFailure, match=f"env 1 failed: .*{cause}"):
            envs.wait(1)


@pytest.mark.parametrize(("sent", "cause"), [(signal.SIGKILL, "killed by SIGKILL"), (signal.SIGSTOP, "is hung")])
def test_a_lost_worker_is_reported_and_none_is_left(sent, cause):
    with ShmemVecEnv(Counter, 2) as envs:
        envs.reset([0, 1])
        envs.timeout, pids = 1, envs.worker_pids
        os.kill(pids[0], sent)
        with pytest.raises(EnvFailure, match=f"env worker 0 .*{cause}"):
            envs.step([0, 0])
    assert not any(map(psutil.pid_exists, pids))


def test_a_worker_that_dies_during_a_step_is_reported():
    with ShmemVecEnv(Counter, 1) as envs:
        envs.reset([0])
        worker = psutil.Process(envs.worker_pids[0])
        worker.suspend()
        envs.send([0])
        worker.kill()
        with pytest.raises(EnvFailure, match="killed by SIGKILL"):
            envs.wait()


def test_workers_load_neither_tensorflow_nor_mpi():
    import tensorflow  # noqa: F401

    with ShmemVecEnv(Imports, 1) as envs:
        assert envs.reset([0]).tolist() == [[0, 0]]
