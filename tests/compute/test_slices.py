"""On a GPU, `--slice_size` bounds the memory: only one slice is in flight at a time."""

import pytest
import tensorflow as tf

import ppo_db
from ppo_db.compute import devices
from ppo_db.compute.machine import Placement
from tests.compute.gpu_kernels import FAKE_GPU


def ancestors(op):
    return {op}.union(*map(ancestors, [*op.control_inputs, *(tensor.op for tensor in op.inputs)]))


@pytest.mark.parametrize("method", ["mean", "map"])
@pytest.mark.parametrize("rows", [7, 8, 11, 32], ids=["one and a rest", "two", "two and a rest", "eight"])
def test_each_slice_waits_for_the_one_before(method, rows, monkeypatch):
    monkeypatch.setattr(devices, "_gpu", lambda: FAKE_GPU)
    engine = devices.engine_for(ppo_db.Config(slice_size=4), True, Placement(cpus=16))

    def of_slice(first, size):
        sines = tf.sin(tf.cast(first + tf.range(size), tf.float32))
        return tf.reduce_mean(sines) if method == "mean" else sines

    traced = tf.function(lambda: getattr(engine, method)(of_slice, rows), autograph=False).get_concrete_function()
    work = [op for op in traced.graph.get_operations() if op.type in ("StatelessWhile", "PartitionedCall", "Sin")]
    assert len(work) == 1 + rows % 2
    assert all(op.get_attr("parallel_iterations") == 1 for op in work if op.type == "StatelessWhile")
    assert work[0] in ancestors(work[-1])
    assert traced().numpy() == pytest.approx(of_slice(0, rows).numpy(), abs=1e-6)
