"""Calls a graph as a single op. For a small network, `tf.function`'s dispatch takes five times as long as the graph."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf


def _packer(structure: Any) -> Callable[[list[tf.Tensor]], Any]:
    """Returns a function that nests a graph's flat results. Common cases avoid `tf.nest`, which is slow."""
    if tf.is_tensor(structure):
        return lambda results: results[0]
    if not any(map(tf.is_tensor, tf.nest.flatten(structure))):
        return lambda results: structure
    if type(structure) is tuple and all(map(tf.is_tensor, structure)):
        return tuple
    return functools.partial(tf.nest.pack_sequence_as, structure)


def _signature(value: Any, arrays: list[Any]) -> Hashable:
    """Returns all that a trace depends on: the types and keys of nested values, and each array's shape and dtype.

    It also appends the arrays to `arrays`, in the order of `tf.nest.flatten`.
    """
    if isinstance(value, (np.ndarray, np.generic)):
        arrays.append(np.asarray(value))  # A NumPy scalar would send the op down a slow path.
        return value.shape, value.dtype
    if isinstance(value, (tuple, list)):
        return type(value), *[_signature(part, arrays) for part in value]
    if isinstance(value, Mapping):
        return type(value), *value, *[_signature(value[key], arrays) for key in sorted(value)]
    if value is True:  # A flag, which is part of the trace.
        return value
    arrays.append(value)
    return tuple(value.shape), value.dtype


class DirectCall:
    """Replaces a `tf.function` that takes and returns nested arrays. It cannot be called inside another graph."""

    def __init__(self, function: Any, multithreaded: bool = False, fuses_ops: bool = False) -> None:
        """With `multithreaded`, ops that do not depend on each other may run on several threads."""
        self._fuses_ops = fuses_ops
        self._function = function
        self._multithreaded = multithreaded
        self._calls: dict[Hashable, Callable[[list[Any]], Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        arrays: list[Any] = []
        signature = _signature(arguments, arrays)
        if (call := self._calls.get(signature)) is None:
            call = self._calls[signature] = self._trace(arguments)
        return call(arrays)

    def _trace(self, arguments: tuple[Any, ...]) -> Callable[[list[Any]], Any]:
        specs = tf.nest.map_structure(lambda leaf: leaf is True or tf.TensorSpec(leaf.shape, leaf.dtype), arguments)
        graph = self._function.get_concrete_function(*specs)
        config = tf.compat.v1.ConfigProto()
        rewrites = config.graph_options.rewrite_options
        rewrites.arithmetic_optimization = rewrites.OFF  # As `set_up` does for all other graphs.
        if not self._fuses_ops:  # Fusing a small layer's product, bias and activation slows it down.
            rewrites.remapping = rewrites.OFF
        attributes = {"Tout": [result.dtype for result in graph.outputs], "config_proto": config.SerializeToString()}
        if self._multithreaded:
            attributes["executor_type"] = "DEFAULT"  # Unless it is named, a call from Python keeps to one thread.
        captured, pack = graph.captured_inputs, _packer(graph.structured_outputs)
        return lambda arrays: pack(tf.raw_ops.StatefulPartitionedCall(args=arrays + captured, f=graph, **attributes))
