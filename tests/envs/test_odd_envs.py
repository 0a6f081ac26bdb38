"""What envs really give is accepted where it has one meaning, and named where it has not."""

import functools
import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db_envs import AtariEnv, AtariOptions, EnvFailure, InProcessVecEnv, ShmemVecEnv
from ppo_db_envs.gymnasium.spaces import ObservationCodec
from tests import odd_envs
from tests.odd_envs import BareNumber, Heater, OldReset, OldStep, Screen, Unseeded


def first_step(factory):
    with InProcessVecEnv(factory, 1) as envs:
        envs.reset([0])
        return envs.step(np.full((1, *envs.spec.action.shape), 21 if factory is Heater else 0))


def test_one_number_may_come_bare_or_in_an_array():
    assert first_step(Heater).rewards.tolist() == [0.75]
    assert first_step(BareNumber).observations.tolist() in ([[0]], [[1]])


@pytest.mark.parametrize(
    ("factory", "fault"),
    [
        (OldStep, "step returns four values"),
        (lambda: gymnasium.make("OldStep-v0", max_episode_steps=5, disable_env_checker=True), "step returns four"),
        (OldReset, "reset takes no seed"),
        (functools.partial(Screen, declared="uint8"), "is float32 from 0..* but its space says uint8"),
        (functools.partial(Screen, declared="uint8", given="int64", brightest=4095), "is int64 .* says uint8"),
        (functools.partial(Screen, declared="uint8", brightest=-50), "is float32 from -"),
    ],
)
def test_what_has_no_right_reading_is_named(factory, fault):
    with pytest.raises(EnvFailure, match=fault):
        first_step(factory)


def test_floats_from_0_to_255_are_the_bytes_that_they_stand_for():
    assert first_step(functools.partial(Screen, declared="uint8", brightest=252)).observations.max() in (50, 201)


@pytest.mark.parametrize(("space", "value"), [(spaces.Discrete(3), -1), (spaces.MultiDiscrete([2, 2]), [2, 0])])
def test_a_discrete_value_outside_its_space_does_not_pass_for_another(space, value):
    with pytest.raises(ValueError, match="but its space is 0 to"):
        ObservationCodec(space).encode(value)


def cues(envs, seeds):
    with envs:
        envs.reset(seeds)
        return [envs.step(np.zeros(2)).observations.ravel().tolist() for _ in range(300)]


@pytest.mark.parametrize("source", ["numpy", "python"])
def test_global_generators_follow_the_seed_in_any_process_and_leave_the_callers_alone(source):
    factory = functools.partial(Unseeded, source)
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    here = cues(InProcessVecEnv(factory, 2), [1, 2])
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
    assert here == cues(ShmemVecEnv(factory, 2, workers=2), [1, 2]) != cues(InProcessVecEnv(factory, 2), [3, 4])
    assert here[:10] != here[10:20]


@pytest.mark.parametrize("steps", [15, 20], ids=["within an episode", "between two"])
@pytest.mark.parametrize(("name", "restarted"), [("NormalisedQuiz", [0]), ("Quiz", []), ("Unseeded", [])])
def test_a_replay_notices_rewards_that_depend_on_earlier_episodes(name, restarted, steps):
    factory = functools.partial(gymnasium.make, f"{name}-v0")
    with InProcessVecEnv(factory, 1) as played, InProcessVecEnv(factory, 1) as restored:
        played.reset([0])
        for _ in range(steps):
            played.step(played.observations[:, 0])
        assert restored.set_state(played.get_state()) == restarted


def test_a_factory_is_named_by_the_env_that_it_makes():
    factories = {
        "CartPole-v1": lambda: gymnasium.make("CartPole-v1", render_mode="rgb_array"),
        "Pendulum-v1(g=3.0, max_episode_steps=9)": lambda: gymnasium.make("Pendulum-v1", g=3.0, max_episode_steps=9),
        "Acrobot-v1+NormalizeReward": lambda: gymnasium.wrappers.NormalizeReward(gymnasium.make("Acrobot-v1")),
        "Quiz(max_episode_steps=5)+ClipReward(max_reward=0.5)": lambda: gymnasium.wrappers.ClipReward(
            gymnasium.wrappers.TimeLimit(odd_envs.Quiz(), 5), max_reward=0.5
        ),
        "Quiz": lambda: odd_envs.Quiz(),
        "PongNoFrameskip-v4(sticky=True)": lambda: AtariEnv("pong", AtariOptions(sticky=True)),
    }
    assert [ppo_db.configure(env=factory).env for factory in factories.values()] == list(factories)


def test_a_users_own_env_beats_the_game_of_that_name(monkeypatch):
    with pytest.raises(ppo_db.UsageError, match="give ALE/Tetris-v5"):  # So far, the id is the game's.
        ppo_db.configure(env="Tetris-v0")
    monkeypatch.setitem(
        gymnasium.registry, "Tetris-v0", gymnasium.envs.registration.EnvSpec("Tetris-v0", odd_envs.Quiz)
    )
    config = ppo_db.configure(env="Tetris-v0")
    assert (config.env, config.env_kind, config.network) == ("Tetris-v0", "gymnasium", "mlp")


def played(envs):
    envs.reset([0])
    return b"".join(envs.step(np.ones(1)).observations.tobytes() for _ in range(60))


def test_the_consoles_switches_are_settings():
    def screen(**settings):
        with ppo_db.make_envs(ppo_db.configure(env="Breakout", envs_per_process=1, workers=0, **settings)) as envs:
            return envs.spec.action.size, played(envs)

    usual, *others = screen(), screen(mode=12), screen(difficulty=1), screen(full_action_space=True)
    assert [actions for actions, _ in (usual, *others)] == [4, 4, 4, 18]
    assert [frames == usual[1] for _, frames in others] == [False, False, True]
    with pytest.raises(ppo_db.UsageError, match=r"Breakout has no mode 1. Choose from \[0, 4, 8"):
        screen(mode=1)


def test_a_ram_id_points_to_a_form_that_works():
    advice = """--env ale_py:ALE/Pong-v5 --env_kwargs '{"obs_type": "ram"}'"""
    for env in ("Pong-ram-v4", "ALE/Pong-ram-v5", "Pong-ramNoFrameskip-v4"):
        with pytest.raises(ppo_db.UsageError, match=advice):
            ppo_db.configure(env=env)
    config = ppo_db.configure(env="ale_py:ALE/Pong-v5", env_kwargs={"obs_type": "ram"}, envs_per_process=1)
    with ppo_db.make_envs(config) as envs:
        assert envs.reset([0]).shape == (1, 128)
