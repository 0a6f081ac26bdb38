"""Outside training, ppo-db is a guest in the user's TensorFlow program, and leaves its settings alone."""

import json
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks

import ppo_db
from ppo_db.compute import devices
from tests.compute.gpu_kernels import FAKE_GPU
from tests.support import TINY_CARTPOLE, environment, run

PROGRAM = """
import json, os, sys
before_import = dict(os.environ)
import ppo_db
from ppo_db import load_agent
changed = [name for name in os.environ if name.startswith("TF_") and name not in before_import]
import numpy as np, tensorflow as tf
from tensorflow.python.framework.config import is_op_determinism_enabled
from examples.autoencoder_bonus import AutoencoderBonus
from examples.residual_network import Residual

def settings():
    return {
        "threads": [tf.config.threading.get_inter_op_parallelism_threads(),
                    tf.config.threading.get_intra_op_parallelism_threads()],
        "determinism": is_op_determinism_enabled(),
        "tf32": tf.config.experimental.tensor_float_32_execution_enabled(),
        "optimiser": tf.config.optimizer.get_experimental_options().get("arithmetic_optimization"),
        "log level": tf.get_logger().level == 40,
    }

hidings = []
tf.config.set_visible_devices = lambda *devices: hidings.append(devices)
tf.config.experimental.enable_tensor_float_32_execution(False)
variables = dict(os.environ)

bonus = ppo_db.make_bonus("rnd", "CartPole-v1", 2)
tf.random.set_seed(0)
own_noise = tf.function(lambda: tf.random.uniform(()))
first_noise = float(own_noise())
bonus.score(np.zeros((2, 4)), np.zeros(2, int), np.ones((2, 4)), np.zeros(2, bool))
ppo_db.evaluate(load_agent(sys.argv[1]), episodes=1)
ppo_db.check_bonus(AutoencoderBonus, "CartPole-v1", eager=True)
ppo_db.check_network(Residual, "CartPole-v1", eager=True)
changed += [name for name in os.environ if os.environ[name] != variables.get(name)]
found = {"hidings": len(hidings), "variables": changed, "noise repeats": float(own_noise()) == first_noise}
print(json.dumps(settings() | found))
"""
# Prints a digest of what a bonus on images has learned, in a process that is ours or that is the user's.
LEARNING = """
import hashlib, sys
import numpy as np, ppo_db
from ppo_db.compute.devices import set_up
from ppo_db.compute.machine import Placement
import tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(1)
if sys.argv[1] == "ours":
    set_up(ppo_db.Config(), True, Placement(1))
bonus = ppo_db.make_bonus("db", "Breakout", 2, nepochs=1, nminibatches=1)
frames = np.zeros((9, 2, 84, 84, 4), np.uint8)
frames[:, :, :20, :20] = np.random.default_rng(0).integers(256, size=(9, 2, 20, 20, 4))
bonus.score(frames[:-1], np.zeros((8, 2), int), frames[1:], np.zeros((8, 2), bool))
bonus.update()
print(hashlib.sha256(b"".join(weight.tobytes() for weight in bonus.get_state()["bonus_weights"].values())).hexdigest())
"""


@pytest.fixture(scope="module")
def hierarchy(tmp_path_factory):
    """Its manager and its worker are agents of their own."""
    settings = TINY_CARTPOLE | {"env": "Pendulum-v1", "algo": "hierarchical-ppo", "position": 0, "eager": True}
    return ppo_db.train(tmp_path_factory.mktemp("run"), **settings, num_timesteps=1, quiet=True).folder


def test_loading_scoring_and_checking_leave_the_programs_settings_alone(hierarchy):
    plain = {name: value for name, value in environment().items() if not name.startswith("TF_")}
    done = run(sys.executable, "-c", PROGRAM, hierarchy, env=plain)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "threads": [0, 0],
        "determinism": False,
        "tf32": False,
        "optimiser": None,
        "log level": False,
        "hidings": 0,
        "variables": [],
        "noise repeats": False,
    }


@pytest.mark.exhaustive
def test_a_guest_learns_bit_for_bit_what_it_learns_in_a_process_of_ours():
    ours, theirs = (run(sys.executable, "-c", LEARNING, whose) for whose in ("ours", "theirs"))
    assert len(ours.stdout) == 65, ours.stderr
    assert ours.stdout == theirs.stdout


def test_a_guest_for_the_cpu_leaves_a_visible_gpu_unused(hierarchy, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "_gpu", lambda: FAKE_GPU)
    placed, unplaced = set(), set()

    def note(op, *_, **__):
        if tf.executing_eagerly():  # Without a scope, TensorFlow would choose the GPU.
            (placed if "CPU" in context.context().device_name else unplaced).add(op)

    op_callbacks.add_op_callback(note)
    try:
        bonus = ppo_db.make_bonus("e3b", "CartPole-v1", 2, nepochs=1, nminibatches=1)
        bonus.score(np.zeros((2, 4)), np.zeros(2, int), np.ones((2, 4)), np.zeros(2, bool))
        bonus.update()
        bonus.save(tmp_path / "bonus.npz")
        bonus.load(tmp_path / "bonus.npz")
        ppo_db.evaluate(ppo_db.load_agent(hierarchy), episodes=1, max_steps=2)
    finally:
        op_callbacks.remove_op_callback(note)
    assert {"StatefulPartitionedCall", "AssignVariableOp"} <= placed
    assert unplaced == set()


@pytest.mark.parametrize("setting", ["tf32", "deterministic"])
def test_a_bonus_on_the_gpu_refuses_settings_that_hold_for_the_whole_program(setting):
    with pytest.raises(ppo_db.UsageError, match=f"{setting} holds for your whole program"):
        ppo_db.make_bonus("rnd", "CartPole-v1", 2, device="gpu", **{setting: False})


@pytest.mark.parametrize(
    ("name", "envs", "settings", "message"),
    [
        ("e3b", 60_000, {"key_width": 16_384}, "257,698.0 GB for the bonus's memory.*--key_width"),
        ("rnd", 60_000, {"episodic": "e3b", "episodic_settings": {"key_width": 16_384}}, "for the bonus's memory"),
        ("count", 1, {"count_capacity": 10**13}, "320,000.0 GB for the bonus's memory"),
        ("rnd", 65_537, {}, "The limit is 65,536"),
    ],
)
def test_a_bonus_that_train_would_refuse_for_its_size_is_refused(name, envs, settings, message):
    with pytest.raises(ppo_db.UsageError, match=message):
        ppo_db.make_bonus(name, "MountainCar-v0", envs, **settings)
