"""Calls a graph as one op. For a small network, `tf.function`'s own dispatch takes five times longer than the graph."""

from typing import Any

import numpy as np
import tensorflow as tf


class DirectCall:
    """Stands in for a `tf.function` whose arguments and results are nests of arrays, outside other graphs."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._graphs: dict[tuple[Any, ...], tuple[Any, dict[str, Any]]] = {}

    def __call__(self, *arguments: Any) -> Any:
        # NumPy scalars would send the op down a slow path.
        arrays = [np.asarray(a) if isinstance(a, np.generic) else a for a in tf.nest.flatten(arguments)]
        signature = tuple([(array.shape, array.dtype) for array in arrays])
        if signature not in self._graphs:
            self._graphs[signature] = self._trace(arguments)
        graph, attributes = self._graphs[signature]
        results = tf.raw_ops.StatefulPartitionedCall(args=arrays + graph.captured_inputs, f=graph, **attributes)
        return tf.nest.pack_sequence_as(graph.structured_outputs, results) if results else graph.structured_outputs

    def _trace(self, arguments: tuple[Any, ...]) -> tuple[Any, dict[str, Any]]:
        specs = tf.nest.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), arguments)
        graph = self._function.get_concrete_function(*specs)
        config = tf.compat.v1.ConfigProto()
        rewrites = config.graph_options.rewrite_options
        rewrites.arithmetic_optimization = rewrites.OFF  # As `set_up` does for all other graphs.
        return graph, {"Tout": [result.dtype for result in graph.outputs], "config_proto": config.SerializeToString()}
