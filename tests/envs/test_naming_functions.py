"""The name of an env from a Python function tells apart the functions that its wrappers are given."""

import argparse
import functools
import sys

import gymnasium
import pytest
from gymnasium.wrappers import TransformReward

from ppo_db.migrations import is_former_name_of
from ppo_db_envs.naming import name_of
from tests.support import run


def times(reward, scale, seed=0):
    return reward * scale


class Times:
    def __init__(self, scale, seed):
        self.scale, self.seed = scale, seed

    def __call__(self, reward):
        return reward * self.scale


def from_arguments(scale, seed):
    arguments = argparse.Namespace(scale=scale, seed=seed, out=f"runs/{seed}")
    return lambda reward: reward * arguments.scale


def from_a_set(scale, seed):
    words = {"a", "bb", "ccc", "dddd", "x" * scale}
    return lambda reward: reward * sum(map(len, words))


FORMS = {
    "closure": lambda scale, seed: lambda reward: times(reward, scale, seed),
    "default": lambda scale, seed: lambda reward, scale=scale, seed=seed: reward * scale,
    "partial": lambda scale, seed: functools.partial(times, scale=scale, seed=seed),
    "nested": lambda scale, seed: functools.partial(lambda reward: reward * scale),
    "literal": lambda scale, seed: (lambda reward: reward * 1) if scale == 1 else (lambda reward: reward * 10),
    "global": lambda scale, seed: eval("lambda reward: reward * scale", {"scale": scale}),
    "object": Times,
    "method": lambda scale, seed: Times(scale, seed).__call__,
    "arguments": from_arguments,
    "set": from_a_set,
}


def name(form, scale=1, seed=1):
    return name_of(lambda: TransformReward(gymnasium.make("CartPole-v1"), FORMS[form](scale, seed)))


@pytest.mark.parametrize("form", FORMS)
def test_the_name_depends_on_the_scale_and_not_on_the_seed(form):
    assert name(form, scale=1, seed=1) == name(form, scale=1, seed=2) != name(form, scale=10, seed=1)


def test_another_process_gives_the_same_names():
    code = f"import {__name__} as here; print(list(map(here.name, here.FORMS)))"
    assert run(sys.executable, "-c", code).stdout.strip() == str(list(map(name, FORMS)))


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("arguments", "<function from_arguments.<locals>.<lambda>>"),
        ("partial", "functools.partial(<function times>, scale=1, seed=1)"),
    ],
)
def test_a_stored_run_is_known_by_its_name_without_the_checksum(form, shown):
    assert is_former_name_of(f"CartPole-v1+TransformReward(func={shown})", None, name(form))
    assert not is_former_name_of(f"CartPole-v1+TransformReward(func={shown})", None, name("object"))
