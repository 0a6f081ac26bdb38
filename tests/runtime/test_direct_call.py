import collections

import numpy as np
import tensorflow as tf

from ppo_db.runtime.engine import Engine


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
