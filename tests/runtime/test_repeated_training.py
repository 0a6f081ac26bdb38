import gc

import tensorflow as tf
from tensorflow.python.eager import context

import ppo_db
from tests.support import TINY_CARTPOLE


def live_graphs():
    for _ in range(2):  # A graph lets go of those that it calls only as it is collected.
        gc.collect()
    return sum(type(thing) is tf.__internal__.FuncGraph for thing in gc.get_objects())


def test_a_run_leaves_no_graph_behind_and_first_frees_the_kernels_of_earlier_ones(tmp_path, monkeypatch):
    # TensorFlow does not tell how many kernels it holds.
    clearings, clear = [], context.context().clear_kernel_cache
    monkeypatch.setattr(context.context(), "clear_kernel_cache", lambda: clearings.append(clear()))
    before = live_graphs()
    settings = TINY_CARTPOLE | {"bonus": "rnd", "warmup_steps": 1, "slice_size": 2}
    ppo_db.train(tmp_path, **settings, num_timesteps=1, quiet=True)
    assert live_graphs() <= before
    assert len(clearings) == 1
