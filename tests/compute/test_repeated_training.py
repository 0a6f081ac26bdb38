import gc

import tensorflow as tf
from tensorflow.python.eager import context

import ppo_db
from ppo_db.compute.devices import set_up
from ppo_db.compute.machine import place
from tests.support import TINY_CARTPOLE


def graphs_that_outlive_new_agents():
    for _ in range(3):  # A graph lets go of those that it calls only as it is collected.
        set_up(ppo_db.Config(), False, place())
    return sum(type(thing) is tf.__internal__.FuncGraph for thing in gc.get_objects())


def test_later_agents_free_the_graphs_and_kernels_of_a_run(tmp_path, monkeypatch):
    before = graphs_that_outlive_new_agents()
    settings = TINY_CARTPOLE | {"bonus": "rnd", "warmup_steps": 1, "slice_size": 2}
    ppo_db.train(tmp_path, **settings, num_timesteps=1, quiet=True)

    # TensorFlow does not tell how many kernels it holds.
    clearings, clear = [], context.context().clear_kernel_cache
    monkeypatch.setattr(context.context(), "clear_kernel_cache", lambda: clearings.append(clear()))
    assert graphs_that_outlive_new_agents() <= before
    assert clearings
