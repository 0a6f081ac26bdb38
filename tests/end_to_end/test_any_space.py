"""Every space trains, predicts, is evaluated and resumes exactly, or is refused by name."""

import copy
import functools
import shutil

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.config.algorithms.off_policy import OffPolicy
from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.models.actions import action_vectors
from ppo_db.models.distributions import MultiCategorical
from ppo_db.models.encoders import taken_apart
from ppo_db_envs.gymnasium.spaces import ObservationCodec, action_spec
from tests.odd_envs import odd
from tests.release.folders import STORED_RUNS
from tests.support import ANY_ENV_BONUSES, TINY_CARTPOLE, assert_same_run, read_rows, rewound
from tests.toys import AnySpaces

TINY = TINY_CARTPOLE | {"nsteps_per_seg": 4, "nepochs": 1, "nminibatches": 1, "workers": 0, "scaling_steps": 3}


def cases(values, usual):
    """Marks every value but the `usual` ones as exhaustive."""
    return [pytest.param(value, marks=() if value in usual else pytest.mark.exhaustive) for value in values]


def random_leaf(rng):
    shape = tuple(rng.integers(1, 4, rng.integers(3)).tolist())
    low = rng.choice([-np.inf, -3.0, 15.0])
    makers = [
        lambda: spaces.Discrete(rng.integers(1, 6), start=rng.integers(-2, 3)),
        lambda: spaces.MultiDiscrete(rng.integers(1, 5, shape or 2), start=rng.integers(-2, 3, shape or 2)),
        lambda: spaces.MultiBinary(shape or 3),
        lambda: spaces.Box(low, rng.choice([27.0, np.inf]), shape, rng.choice(["float32", "float64"])),
    ]
    return makers[rng.integers(len(makers))]()


def random_observations(rng, depth=2):
    luck = rng.random()
    if depth and luck < 0.25 * depth + 0.2:
        children = [random_observations(rng, depth - 1) for _ in range(rng.integers(1, 4))]
        return spaces.Tuple(children) if rng.random() < 0.5 else spaces.Dict(dict(zip("abc", children, strict=False)))
    if luck > 0.85:
        shape = [(36, 38), (2, 36, 38), (36, 38, 1), (2, 36, 38, 3)][rng.integers(4)]
        return spaces.Box(0, 1, shape, rng.choice(["uint8", "float32", "int16"]))
    return random_leaf(rng)


# The usual seeds cover each kind of action space, nested observations, each layout of image, and a recurrent policy.
@pytest.mark.parametrize("seed", cases(range(20), usual=(0, 1, 9, 10, 11)))
def test_random_spaces(seed, tmp_path):
    rng = np.random.default_rng(seed)
    observations = random_observations(rng)
    actions = random_leaf(rng)

    def factory():
        return gymnasium.wrappers.TimeLimit(AnySpaces(copy.deepcopy(observations), actions), 3)

    settings = TINY | {"env": factory, "eager": True, "checkpoint_every": 1, "num_timesteps": 16}
    ppo_db.train(tmp_path / "whole", **settings, recurrent=bool(rng.random() < 0.3), nsegs_per_env=1)
    ppo_db.train(rewound(tmp_path / "whole", tmp_path / "broken"), resume=True, env=factory)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    agent, memory = ppo_db.load_agent(tmp_path / "whole"), None
    for deterministic in (False, True):
        action, memory = agent.predict(observations.sample(), memory, deterministic)
        assert actions.contains(action)
    assert [episode.length for episode in ppo_db.evaluate(agent, 1, env=factory)] == [3]


@pytest.mark.parametrize(
    ("observations", "actions", "culprit"),
    [
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Text(3)), spaces.Discrete(2), "Text"),
        (spaces.Sequence(spaces.Discrete(2)), spaces.Discrete(2), "Sequence"),
        (spaces.Discrete(2), spaces.Tuple([spaces.Discrete(2)]), "Tuple"),
        (spaces.Discrete(2), spaces.Box(0, 3, (2,), np.int32), "Box"),
    ],
)
def test_an_unsupported_space_is_refused_by_name(observations, actions, culprit, tmp_path):
    with pytest.raises(ppo_db.UsageError, match=f"space {culprit}.* is not supported"):
        ppo_db.train(tmp_path, env=functools.partial(AnySpaces, observations, actions))


def test_several_choices_have_the_probabilities_of_a_product():
    one = MultiCategorical((2, 3), np.log(np.float32([[0.2, 0.8, 0.5, 0.25, 0.25]])) + 3)
    uniform = MultiCategorical((2, 3), np.zeros((1, 5), np.float32))
    assert one.log_prob([[1, 2]]).numpy() == pytest.approx(np.log(0.2))
    assert one.entropy().numpy() == pytest.approx(0.500402 + 1.039721)
    assert one.kl(uniform).numpy() == pytest.approx(np.log(6) - 1.540123, abs=1e-6)
    assert one.sample(np.float32([[0, 0, 0, 0, 1]])).numpy().tolist() == [[1, 2]]
    assert action_vectors(action_spec(spaces.MultiDiscrete([2, 3])), [[1, 0]]).numpy().tolist() == [[0, 1, 1, 0, 0]]


RULES_FOR_CHOICES = [
    name
    for name, algorithm in ALGORITHMS.items()
    if algorithm.learns and isinstance(algorithm, OnPolicy | OffPolicy) and "choices" in algorithm.actions
]


@pytest.mark.parametrize("algo", cases(RULES_FOR_CHOICES, usual=("ppo", "npg")))
def test_every_rule_learns_several_choices_at_once(algo, tmp_path):
    env = odd("Switches" if algo in ("a2c", "a3c", "npg") else "TwoDials")
    steps = {"num_timesteps": 2560, "envs_per_process": 4, "nsteps_per_seg": 32, "scaling_steps": 20}
    steps |= {"nsegs_per_env": 1}
    ppo_db.train(tmp_path, **env, **steps, algo=algo, gamma=0, lr=3e-3)
    played = ppo_db.evaluate(ppo_db.load_agent(tmp_path), 4, greedy=True)
    assert [episode.score for episode in played] == [10] * 4


@pytest.mark.parametrize("bonus", cases(ANY_ENV_BONUSES, usual=("db", "icm")))
def test_every_bonus_keeps_the_contract_on_several_choices_and_a_float_image(bonus):
    factory = functools.partial(AnySpaces, spaces.Box(0, 1, (2, 44, 44, 1)), spaces.MultiDiscrete([2, 3]))
    assert ppo_db.check_bonus(bonus, factory, eager=True) is None


def test_actions_are_learned_as_if_their_bounds_were_one(tmp_path):
    settings = TINY_CARTPOLE | {"bonus": "icm", "num_timesteps": 96, "nminibatches": 1, "eager": True}
    wide, unit = (
        read_rows(
            ppo_db.train(tmp_path / str(low), **settings | odd("Heater", low=low, high=high)).folder / "progress.csv"
        )
        for low, high in ((15, 27), (-1, 1))
    )
    for column in ("eprew", "bonus_mean", "opt_approxkl"):
        assert float(wide[-1][column]) == pytest.approx(float(unit[-1][column]), rel=1e-3)
    assert float(wide[-1]["opt_ent"]) == pytest.approx(float(unit[-1]["opt_ent"]) + np.log(6), rel=1e-4)
    assert ppo_db.load_agent(tmp_path / "15").act([[0]]).actions == pytest.approx(21, abs=3)


def test_a_child_keeps_the_action_scale_of_its_parent(tmp_path):
    settings = TINY | odd("Heater") | {"num_timesteps": 8, "eager": True}
    parent = ppo_db.train(tmp_path / "parent", **settings, scale_actions=False)
    child = ppo_db.train(tmp_path / "child", **settings, init_from=parent.folder, lr=1e-9)
    before, after = (ppo_db.load_agent(run).act([[1]]).actions for run in (parent, child))
    assert after == pytest.approx(before, abs=0.01)
    with pytest.raises(ppo_db.UsageError, match="scale_actions: False there, True here"):
        ppo_db.train(tmp_path / "other", **settings, init_from=parent.folder, scale_actions=True)


def test_a_stack_of_colour_frames_becomes_the_channels_of_one_image():
    stack = np.random.default_rng(0).integers(256, size=(4, 40, 48, 3), dtype=np.uint8)
    codec = ObservationCodec(spaces.Dict(a=spaces.Discrete(5), b=spaces.Box(0, 255, stack.shape, np.uint8)))
    (picture,) = codec.spec.pictures
    (image,), (numbers,) = taken_apart(codec.encode({"a": 1, "b": stack})[None], [picture])
    assert numbers.numpy().tolist() == [[0, 1, 0, 0, 0]]
    np.testing.assert_array_equal(image[0], np.concatenate(stack, axis=-1))


@pytest.mark.parametrize(("find_images", "network"), [({}, "nature"), ({"find_images": False}, "mlp")])
def test_a_float_image_gets_a_cnn_or_a_notice(find_images, network, tmp_path, capsys):
    agent = ppo_db.load_agent(
        ppo_db.train(tmp_path, **TINY | odd("Screen"), **find_images, eager=True, num_timesteps=8)
    )
    assert agent.config.network == network
    assert any("conv1" in name for name in agent.get_state()) == (network == "nature")
    assert ("an array of shape (40, 48, 3) is flattened" in capsys.readouterr().out) == (network == "mlp")


def test_predict_takes_the_envs_own_forms_and_act_refuses_them(tmp_path):
    agent = ppo_db.load_agent(ppo_db.train(tmp_path, **TINY | {"env": "FrozenLake-v1"}, num_timesteps=8))
    assert agent.predict(3, deterministic=True) == (agent.act(np.eye(16)[[3]]).actions[0], None)
    assert {agent.predict(3)[0] for _ in range(50)} == {0, 1, 2, 3}
    for wrong in ([3], [[3]], np.eye(16)[3]):
        for method in (agent.act, agent.logits):
            with pytest.raises(ppo_db.UsageError, match=r"not \(batch, 16\). .* use agent.predict"):
                method(wrong)
    with pytest.raises(ppo_db.UsageError, match=r"one observation of FrozenLake-v1, but .* shape \(2,\)"):
        agent.predict([3, 4])


def test_a_stored_recurrent_model_predicts_as_it_acts(tmp_path):
    agent = ppo_db.load_agent(shutil.copytree(STORED_RUNS / "gru", tmp_path / "gru"))
    seen = np.ones(agent.spec.observation.shape, np.float32)
    second = agent.act([seen], memory=agent.act([seen]).memory)
    _, memory = agent.predict(seen, agent.predict(seen)[1])
    assert memory.any() and memory.tolist() == second.memory.tolist()
