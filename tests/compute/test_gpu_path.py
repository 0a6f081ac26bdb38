"""Takes the GPU's branch on a CPU. New rows of the tables of algorithms, bonuses and policies join by themselves."""

import functools
import itertools
import pkgutil

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import ppo_db
from ppo_db.compute import devices
from ppo_db.compute.communicator import Communicator
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.bonuses.table import BUILT_IN, FACTORS, LEARNED_REWARDS
from ppo_db.models.batch import Observations, Source, to_device_with_finals
from ppo_db.models.policies import POLICIES
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.play import Steps
from tests.bonuses.sweeps import sweep
from tests.compute.gpu_kernels import FAKE_GPU, Tracer, lists_gpu_kernels, nodes_of, off_the_gpu
from tests.compute.host_waits import copies
from tests.imitation.datasets import dataset
from tests.support import ANY_ENV_BONUSES, ATARI_BONUSES, relative_error, those_it_has
from tests.toys import AnySpaces

needs_kernels = pytest.mark.skipif(not lists_gpu_kernels(), reason="this TensorFlow is built without CUDA")

IMAGE, CHOICE = spaces.Box(0, 255, (45, 45, 3), np.uint8), spaces.Discrete(3)
VECTOR = spaces.Box(-1, 1, (3,), np.float32)
SPACES = {
    # To test another kind of space, add its observations and actions here. It is traced with PPO and ICM.
    "image, choice": (IMAGE, CHOICE),
    "image, continuous": (IMAGE, VECTOR),
    "image within a vector, choice": (spaces.Dict(picture=IMAGE, rest=VECTOR), CHOICE),
    "vector, continuous": (VECTOR, VECTOR),
    "stack of float images, several choices": (spaces.Box(0, 1, (2, 45, 45, 1)), spaces.MultiDiscrete([2, 3])),
    "grid, scaled": (spaces.Box(0, 9, (5, 5, 2)), spaces.Box(15, 27, (2,))),
    "grid, choice": (spaces.Box(0, 9, (5, 5, 2)), CHOICE),
}
SMALL = {"envs_per_process": 2, "nsteps_per_seg": 4, "nsegs_per_env": 1, "workers": 0, "scaling_steps": 4}
SMALL |= {
    "nepochs": 1,
    "nminibatches": 1,
    "replay_size": 16,
    "learning_starts": 0,
    "batch_size": 2,
    "sequence_length": 2,
}
SMALL |= {"replay_ratio": 0.25, "burn_in": 1, "rounds_per_update": 1, "horizon": 2}
SMALL |= {"position": 0, "subgoal_steps": 2}
ON_THE_GPU = {"device": "gpu", "deterministic": False}  # Determinism would stay on for the whole process.
MOST_UPDATES = 20
WRITING_OPS = ("ResourceApplyAdam", "AssignVariableOp")


def in_turn(**tables):
    """Cases in which each entry of each table occurs at least once."""
    count = max(map(len, tables.values()))
    rows = zip(*map(itertools.cycle, tables.values()), strict=False)
    return [dict(zip(tables, row, strict=True)) for row in itertools.islice(rows, count)]


# Tracing takes a second, so the tables share cases. All bonuses see images, since a GPU has few ops for bytes.
IMAGE_SPACES = ["image, choice", "image, continuous"]
BONUS_CLASSES = {bonus.location for bonus in BUILT_IN.values()}
LEARNING = [name for name, algorithm in ALGORITHMS.items() if algorithm.learns and not algorithm.bonus_is_in_parts]
CASES = [
    *in_turn(bonus=ANY_ENV_BONUSES, space=IMAGE_SPACES, network=["mlp"]),
    *in_turn(bonus=ATARI_BONUSES, env=["Breakout"], network=["mlp"]),
    *(
        {"bonus": "count", "episodic": name, "network": "mlp"}
        for name, factor in FACTORS.items()
        if factor.location not in BONUS_CLASSES
    ),
    *in_turn(bonus=LEARNED_REWARDS, space=IMAGE_SPACES, network=["mlp"]),
    *in_turn(algo=[name for name in LEARNING if ALGORITHMS[name].takes_images], network=POLICIES, space=IMAGE_SPACES),
    *({"algo": name, "space": "vector, continuous"} for name in LEARNING if not ALGORITHMS[name].takes_images),
    *({"space": name, "bonus": "icm", "network": "mlp"} for name in SPACES if name not in IMAGE_SPACES),
    {"space": "vector, continuous", "squash": True, "look_ahead": 0.1, "critic_tau": 0.5},
    {"space": "vector, continuous", "opponent": 0.1},
    {"algo": "td3", "recurrent": True, "network": "mlp", "bonus": "icm"},
]
# These cover each kind of learner and of bonus, frame stacks, bfloat16, ranks, a GRU and slices.
QUICK_CASES = [
    {"env": "Breakout", "bonus": "db", "aug": True, "precision": "bfloat16", "network": "mlp", "ranks": 2},
    {"env": "tests.composite.teams:Cues", "algo": "mappo", "share_weights": False, "env_kwargs": {"unequal": True}},
    {"recurrent": True, "network": "mlp", "envs_per_process": 3, "slice_size": 1},
    {"algo": "c51", "network": "mlp", "bonus": "e3b"},
    {"algo": "sac", "space": "vector, continuous", "bonus": "gail"},
    {"algo": "bc", "network": "nature", "space": "stack of float images, several choices"},
]


@pytest.fixture
def fake_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_gpu", lambda: FAKE_GPU)


def train_until_weights_are_written(tracer, folder, space, ranks=1, **settings):
    factory = None if "env" in settings else functools.partial(AnySpaces, *SPACES[space])
    small = those_it_has(settings.get("algo", "ppo"), **SMALL)
    plays = ALGORITHMS[settings.get("algo", "ppo")].plays
    if settings.get("bonus") in LEARNED_REWARDS or not plays:
        small |= {"demos": dataset(folder / space, factory(), episodes=1), "envs_per_process": 2 if plays else 1}
    config = ppo_db.configure(**{"env": factory} | small | ON_THE_GPU | settings)
    communicator = Communicator()
    with ppo_db.make_envs(config, factory) as envs:
        agent = ppo_db.Agent(config, envs.spec)
        assert not agent.engine.direct_calls
        learner = pkgutil.resolve_name(config.algorithm.learner).build(agent, envs, communicator, lambda phase: None)
        learner.start()
        communicator.size = ranks
        for _ in range(MOST_UPDATES):
            learner.step()
            if any(node.op in WRITING_OPS for node in tracer.nodes):
                return
    pytest.fail(f"no graph wrote a weight in {MOST_UPDATES} updates. Give this learner smaller settings in SMALL")


@needs_kernels
@pytest.mark.parametrize(
    "case", sweep(CASES + QUICK_CASES, QUICK_CASES), ids=lambda case: "-".join(map(str, case.values()))
)
def test_every_op_has_a_gpu_kernel_and_the_host_waits_for_none(case, fake_gpu, monkeypatch, tmp_path):
    tracer, refusals = Tracer(), []
    monkeypatch.setattr("ppo_db.learners.offline.envelope._STEPS_BETWEEN_VALIDATIONS", 1)
    monkeypatch.setattr(tf, "function", tracer)
    for space in dict.fromkeys([case.get("space", IMAGE_SPACES[0]), *(SPACES if "algo" in case else ())]):
        try:
            train_until_weights_are_written(tracer, tmp_path, **case | {"space": space})
            break
        except ppo_db.UsageError as error:  # An algorithm may suit only some spaces.
            refusals.append(str(error))
    else:
        pytest.fail(f"no space suits it: {refusals}")
    assert off_the_gpu(tracer.nodes) == set()
    training = [trace for trace in tracer.traces if any("gradients/" in node.name for node in nodes_of(trace))]
    assert training
    once_in_a_burst = ("Cast -> While", False)  # TD3's count of its steps so far.
    assert {copy for trace in training for copy in copies(trace.graph)} <= {once_in_a_burst}
    assert [copy for trace in training for copy, repeats in copies(trace.graph, to_host=False) if repeats] == []


@needs_kernels
@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (tf.uint8, {"GatherV2(int32, uint8)"}),
        (tf.int32, {"Placeholder(int32)"}),
        (tf.int64, set()),
    ],
    ids=["bytes", "int32", "int64"],
)
def test_the_check_finds_frames_that_would_go_to_the_host_even_inside_a_loop(dtype, expected):
    gather = tf.function(lambda frames, row: tf.gather(frames, row), autograph=False)

    def loop(frames):
        return tf.map_fn(lambda row: tf.cast(gather(frames, row), tf.float32), tf.range(3), fn_output_signature="float")

    traced = tf.function(loop, autograph=False).get_concrete_function(tf.TensorSpec((30, 100), dtype))
    found = off_the_gpu(nodes_of(traced))
    assert expected <= found
    assert bool(found) == bool(expected)


@needs_kernels
@pytest.mark.parametrize(
    ("function", "copy"),
    [
        (lambda seed: tf.random.stateless_normal((3,), [seed, seed]), ("Pack -> StatelessRandomGetKeyCounter", False)),
        (lambda seed: tf.map_fn(tf.negative, tf.fill((3,), seed)), ("LogicalAnd -> the loop's condition", True)),
        (lambda seed: tf.cond(seed > 0, lambda: seed, lambda: -seed), ("Greater -> StatelessIf", False)),
    ],
    ids=["seed", "map_fn", "cond"],
)
def test_the_check_finds_what_makes_the_host_wait(function, copy):
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec((), tf.int64))
    assert copy in set(copies(traced.graph))


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "td3", "n_step": 2, "replay_ratio": 0.375},  # Bursts of three steps, and the actor's is every second.
        pytest.param({"recurrent": True, "nminibatches": 2, "bonus": "db"}, marks=pytest.mark.exhaustive),
    ],
    ids=["td3", "recurrent ppo"],
)
def test_the_gpus_graphs_learn_what_the_cpus_do(settings, monkeypatch):
    def weights(**device):
        small = those_it_has(settings.get("algo", "ppo"), **SMALL)
        config = ppo_db.configure(env="Pendulum-v1", **small | settings | device)
        with ppo_db.make_envs(config) as envs:
            agent = ppo_db.Agent(config, envs.spec)
            learner = pkgutil.resolve_name(config.algorithm.learner).build(agent, envs, Communicator(), lambda _: None)
            for _ in range(3):
                learner.step()
        return np.concatenate([weight.ravel() for weight in agent.get_state().values()])

    on_the_cpu = weights()
    monkeypatch.setattr(devices, "_gpu", lambda: FAKE_GPU)
    assert relative_error(weights(**ON_THE_GPU), on_the_cpu) < 1e-6


@pytest.mark.parametrize(
    "observation",
    [
        ObservationSpec((84, 84, 4), frame_stack=4),
        ObservationSpec((5, 7, 3), frame_stack=3),
        ObservationSpec((5, 7, 3)),
        ObservationSpec((1, 1, 1)),
        ObservationSpec((5,)),
    ],
    ids=lambda spec: f"{spec.shape} in {spec.frame_stack}",
)
@pytest.mark.parametrize("gpu", [FAKE_GPU, None], ids=["gpu", "cpu"])
def test_both_devices_gather_the_very_observations_that_were_stored(observation, gpu, monkeypatch):
    monkeypatch.setattr(devices, "_gpu", lambda: gpu)
    spec, channels = EnvSpec(observation, ActionSpec(2)), observation.frame.shape[-1]
    seen = np.random.default_rng(0).integers(256, size=(2, 3, *observation.shape)).astype(observation.dtype)
    # The first env's first step ends an episode, on a frame of 200s.
    final = np.concatenate([seen[0, :1, ..., channels:], np.full_like(seen[0, :1, ..., :channels], 200)], axis=-1)
    starts = np.array([[True, True, False], [True, False, False]])
    steps = Steps(FrameStore.of(observation, seen), np.zeros((2, 2)), starts, final, {})
    tensors, rows = to_device_with_finals(spec, steps), np.int32([6, 4, 0, 5, 4])
    gathered = Observations(Source(tensors, spec, None, 0), tf.constant(rows))

    expected = np.concatenate([seen.reshape(6, *observation.shape), final])[rows]
    np.testing.assert_array_equal(gathered.raw.numpy(), expected, strict=True)
    np.testing.assert_array_equal(gathered.newest_frame.numpy(), expected[..., -channels:], strict=True)
    assert (tensors.frames.dtype == tf.int64) == bool(gpu and observation.is_image)
