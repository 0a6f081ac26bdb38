import collections
import sys

import numpy as np
import tensorflow as tf

from ppo_db.compute.engine import Engine
from tests.support import run

# Each op waits for the other, so both end only if they run at the same time.
TWO_OPS_THAT_MEET = """
import threading
import tensorflow as tf
from ppo_db import Config
from ppo_db.compute.devices import set_up
from ppo_db.compute.machine import Placement

meeting = threading.Barrier(2, timeout=30)
engine = set_up(Config(device="cpu"), False, Placement(cpus=2))
def meet(x):
    meeting.wait()
    return x
both = engine.compile(lambda x, y: tuple(tf.numpy_function(meet, [z], z.dtype, stateful=False) for z in (x, y)))
print(engine.direct_calls, *(int(z) for z in both(tf.constant(1.0), tf.constant(2.0))))
"""


def test_a_direct_call_keeps_nests_and_side_effects_and_traces_once_per_shape():
    engine, total = Engine(direct_calls=True), tf.Variable(0.0)

    def add(batch, factor):
        total.assign_add(tf.reduce_sum(batch["x"]) * factor)
        return {"doubled": 2 * batch["x"], "nothing": {}}

    call = engine.compile(add)
    for x, factor in (([1, 2], 10), ([3, 4], 100), ([5], 1000)):
        result = call({"x": np.float32(x)}, np.float32(factor))
        assert result["doubled"].numpy().tolist() == [2 * value for value in x]
        assert result["nothing"] == {}
    assert total.numpy() == 5730
    assert len(engine.traced) == 2

    def clear():
        total.assign(0.0)

    assert engine.compile(clear)() is None
    assert total.numpy() == 0


def test_arguments_that_differ_only_in_structure_have_their_own_graphs():
    x, y = np.float32([1]), np.float32([2])
    first, second = (collections.namedtuple("Pair", fields) for fields in ("a b", "b a"))
    nests = [{"a": x, "b": y}, {"a": x, "c": y}, first(x, y), second(x, y), (x, y), [x, y], ((x,), y), (x, (y,))]
    nests += [{"a": {"b": x}, "c": y}, {"a": {"d": x}, "c": y}, (x, (), y), (x, {}, y), {"b": x, "a": y}]
    call = Engine(direct_calls=True).compile(lambda nest: [tf.nest.map_structure(tf.negative, nest)])
    for nest in nests * 2:
        (result,) = call(nest)
        tf.nest.assert_same_structure(result, nest)
        assert [-part.numpy() for part in tf.nest.flatten(result)] == tf.nest.flatten(nest)


def test_with_two_cpus_a_small_networks_ops_run_side_by_side():
    assert run(sys.executable, "-c", TWO_OPS_THAT_MEET).stdout == "True 1 2\n"
