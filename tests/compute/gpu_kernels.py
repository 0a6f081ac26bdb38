"""Finds the ops of a graph that a GPU cannot run. TensorFlow's wheel lists its GPU kernels on any machine."""

import functools
import math

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

FAKE_GPU = {"device_name": "Fake GPU", "compute_capability": (9, 0)}
LARGEST_INT32 = 1000
"""TensorFlow keeps int32 tensors on the host. Indices may be there, but not a test's frames, which are larger."""


@functools.cache
def gpu_kernels(op):
    found = kernels.get_registered_kernels_for_op(op).kernel
    return [kernel for kernel in found if kernel.device_type in ("GPU", "DEFAULT")]


def lists_gpu_kernels():
    return bool(gpu_kernels("Conv2D"))


def nodes_of(function):
    """With those of every function that it calls, such as the bodies of loops."""
    graph = function.graph.as_graph_def(add_shapes=True)
    return [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]


def dtypes_of(node):
    """By the attribute that holds them."""
    dtypes = {}
    for attribute in op_def_registry.get(node.op).attr:
        value = node.attr.get(attribute.name, attribute.default_value)
        if attribute.type in ("type", "list(type)"):
            dtypes[attribute.name] = {value.type} if attribute.type == "type" else set(value.list.type)
    return dtypes


def gpu_kernel_of(node):
    dtypes = dtypes_of(node)
    fitting = (
        kernel
        for kernel in gpu_kernels(node.op)
        if all(dtypes[rule.name] <= set(rule.allowed_values.list.type) for rule in kernel.constraint)
    )
    return min(fitting, key=lambda kernel: kernel.device_type != "GPU", default=None)


def makes_a_large_int32(node, dtypes):
    shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
    return any(
        dtypes.get(output.type_attr) == {tf.int32.as_datatype_enum}
        and math.prod(axis.size for axis in shape.dim) > LARGEST_INT32
        for output, shape in zip(op_def_registry.get(node.op).output_arg, shapes, strict=False)
    )


def off_the_gpu(nodes):
    """Those that would run on the host, as `Op(dtypes)`, unless they were put there on purpose."""
    found = set()
    for node in (node for node in nodes if "CPU" not in node.device):
        dtypes = dtypes_of(node)
        if gpu_kernel_of(node) is None or makes_a_large_int32(node, dtypes):
            names = sorted({tf.as_dtype(dtype).name for group in dtypes.values() for dtype in group})
            found.add(f"{node.op}({', '.join(names)})")
    return found


class Tracer:
    """Stands in for `tf.function`. Its graphs are traced and kept but never run: they give made-up numbers."""

    def __init__(self):
        self.nodes, self.traces = [], set()
        self._function = tf.function
        self._rng = np.random.default_rng(0)

    def __call__(self, *arguments, **options):
        function = self._function(*arguments, **options)

        def call(*inputs):
            if not tf.executing_eagerly():
                return function(*inputs)
            traced = function.get_concrete_function(*inputs)
            if traced not in self.traces:
                self.traces.add(traced)
                self.nodes += nodes_of(traced)
            return tf.nest.map_structure(self._made_up, traced.structured_outputs)

        call.get_concrete_function = function.get_concrete_function
        return call

    def _made_up(self, tensor):
        """Floats are positive and differ. Integers are 0, which is always an action."""
        if tensor is None:
            return None
        return tf.cast(self._rng.uniform(0.1, 0.9, tensor.shape), tensor.dtype)
