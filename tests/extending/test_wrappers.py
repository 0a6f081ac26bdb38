import functools

import gymnasium
import numpy as np
import pytest

import ppo_db
from ppo_db.cli.main import main, parse
from ppo_db.config.environment import env_spec
from ppo_db.storage.model import SavedModel
from tests.support import TINY_ATARI, TINY_CARTPOLE, assert_same_run, flags, read_rows, rewound
from tests.toys import Counter

QUICK = {"nepochs": 1, "nminibatches": 1, "eager": True}


class PaysItsSteps(gymnasium.Wrapper):
    """It remembers something of the episode, which a resume must bring back."""

    def __init__(self, env, weight=1):
        super().__init__(env)
        self.weight = weight

    def reset(self, **arguments):
        self.steps = 0
        return self.env.reset(**arguments)

    def step(self, action):
        self.steps += 1
        observation, reward, *rest = self.env.step(action)
        return observation, reward + self.weight * self.steps, *rest


def test_they_are_applied_in_order_in_training_and_in_eval(tmp_path, capsys):
    wrappers = ["--wrapper", "TimeLimit(3)", "--wrapper", "ClipReward(min_reward=2, max_reward=5)"]
    wrappers += ["--wrapper", "gymnasium.wrappers:FrameStackObservation(stack_size=2)"]
    assert main(["train", *flags(**TINY_CARTPOLE | QUICK, num_timesteps=32, out=tmp_path), *wrappers]) == 0
    assert {(row["r"], row["l"]) for row in read_rows(tmp_path / "monitor.csv")} == {("6.0", "3")}
    assert ppo_db.load_agent(tmp_path).spec.observation.shape == (8,)
    assert main(["eval", str(tmp_path), "--episodes", "2"]) == 0
    assert "score 6.00" in capsys.readouterr().out
    assert main(["train", "--out", str(tmp_path), "--resume", "--num_timesteps", "64", *wrappers]) == 0
    assert main(["train", "--out", str(tmp_path), "--resume", *wrappers[:2]]) == 2


def test_a_class_goes_around_a_factorys_env_in_workers_too(tmp_path):
    factory, wrapper = functools.partial(Counter, 2, 0), functools.partial(PaysItsSteps, weight=10)
    ppo_db.train(tmp_path, **TINY_CARTPOLE | QUICK | {"env": factory}, wrapper=wrapper, workers=1, num_timesteps=32)
    assert {row["r"] for row in read_rows(tmp_path / "monitor.csv")} == {"30.0"}
    assert ppo_db.evaluate(ppo_db.load_agent(tmp_path), 1, env=factory)[0].score == 30


def test_a_wrapped_game_keeps_ataris_defaults():
    bare, wrapped = (ppo_db.configure(env="Breakout", wrapper=wrapper).flat() for wrapper in ([], "TimeLimit(50)"))
    assert wrapped == bare | {"wrapper": ["TimeLimit(50)"]}


ATARI = TINY_ATARI | {"bonus": "none", "network": "mlp", "hidden": 4, "max_episode_steps": 70, "nsteps_per_seg": 40}
ATARI |= {"nepochs": 1, "nminibatches": 1, "input_scaling": "none", "envs_per_process": 1}
ATARI |= {"end_on_life_loss": True, "fire_at_reset": True, "num_timesteps": 120, "checkpoint_every": 2}


def test_a_wrapper_that_does_nothing_changes_no_number_of_a_game(tmp_path):
    ppo_db.train(tmp_path / "bare", **ATARI)
    ppo_db.train(tmp_path / "wrapped", **ATARI, wrapper=gymnasium.Wrapper)
    assert_same_run(tmp_path / "bare", tmp_path / "wrapped")
    assert SavedModel.read(tmp_path / "wrapped").spec == SavedModel.read(tmp_path / "bare").spec


@pytest.mark.parametrize(
    "wrapper", [PaysItsSteps, pytest.param("MaxAndSkipObservation(skip=2)", marks=pytest.mark.exhaustive)]
)
def test_a_wrapped_game_resumes_exactly(wrapper, tmp_path):
    ppo_db.train(tmp_path / "whole", **ATARI, wrapper=wrapper)
    ppo_db.train(rewound(tmp_path / "whole", tmp_path / "broken"), resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(("wrapper", "frames"), [(PaysItsSteps, 4), ("MaxAndSkipObservation(skip=2)", 1)])
def test_frames_are_stored_once_only_if_the_wrapper_leaves_their_stack_alone(wrapper, frames):
    assert env_spec(ppo_db.configure(env="Breakout", wrapper=wrapper)).observation.frame_stack == frames


@pytest.mark.parametrize(
    ("wrapper", "fault"),
    [
        ("ClipRewards", "Did you mean ClipReward"),
        ("TimeLimit(steps=3)", "cannot apply the wrapper TimeLimit.* unexpected keyword argument 'steps'"),
        ("TimeLimit(len('abc'))", "cannot read the wrapper"),
        ("TimeLimit(3)(4)", "cannot read the wrapper"),
        ("os:system('ls')", "unknown wrapper"),
        ("numpy:load('file')", "must extend gymnasium.Wrapper"),
        (lambda env: env, "has no name that a run could store"),
    ],
)
def test_a_wrong_one_is_named(wrapper, fault):
    with pytest.raises(ppo_db.UsageError, match=fault):
        ppo_db.configure(env="CartPole-v1", wrapper=wrapper)


def test_a_list_as_a_study_passes_it():
    given = parse(["train", "--wrapper", '["TimeLimit(3)", "FlattenObservation"]', "--wrapper", "ClipAction"])[1]
    assert ppo_db.configure(env="Pendulum-v1", wrapper=given.wrapper).wrapper[1:] == (
        "FlattenObservation",
        "ClipAction",
    )


def test_a_partial_may_hold_infinity_and_numpys_numbers():
    wrapper = functools.partial(gymnasium.wrappers.ClipReward, min_reward=np.int64(2), max_reward=np.inf)
    with ppo_db.make_envs(ppo_db.configure(env="CartPole-v1", envs_per_process=1, wrapper=wrapper)) as envs:
        envs.reset([0])
        assert envs.step([0]).rewards.tolist() == [2]


def test_one_that_fails_on_a_game_is_named():
    with pytest.raises(ppo_db.UsageError, match=r"wrapped game <TransformReward.* Check --wrapper"):
        ppo_db.configure(env="Breakout", wrapper="TransformReward(3)")


@pytest.mark.parametrize(
    ("words", "wrappers"),
    [
        (["--set", "wrapper=TimeLimit(3)", "--set", "wrapper=ClipReward(0,1)"], {("TimeLimit(3)", "ClipReward(0,1)")}),
        (["--axis", "wrapper=ClipReward(-8,0),ClipReward(-1,0)"], {("ClipReward(-8,0)",), ("ClipReward(-1,0)",)}),
    ],
)
def test_a_sweep_takes_several(words, wrappers, tmp_path, monkeypatch):
    planned = []
    monkeypatch.setattr("ppo_db.studies.tasks.describe_tasks", lambda tasks: planned.extend(tasks) or [])
    (tmp_path / "s.toml").write_text('games = ["CartPole-v1"]\nbonuses = ["none", "random"]')
    assert main(["sweep", str(tmp_path / "s.toml"), "--out", str(tmp_path / "out"), "--dry-run", *words]) == 0
    assert {task.config.wrapper for task in planned} == wrappers
