"""Compiles functions into TensorFlow graphs, and computes large batches in slices, several at a time.

A slice fits in the CPU's cache, and one thread for each slice is faster than all threads on one op.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import tensorflow as tf

from ppo_db.compute.direct_call import DirectCall
from ppo_db.compute.loops import stack_steps

Method = TypeVar("Method", bound=Callable[..., Any])
SliceFunction = Callable[[tf.Tensor, int], Any]
"""Takes the first row of a slice and its size, and returns tensors, which may be nested in lists or dicts."""


def differentiate(function: Callable[[], tuple[tf.Tensor, Any]], weights: Sequence[tf.Variable]) -> Any:
    """Calls `function`, which returns a loss and any extras. Returns the loss's gradients, and the extras."""
    if tf.executing_eagerly():
        with tf.GradientTape() as tape:
            loss, extras = function()
        gradients = tape.gradient(loss, weights)
    else:
        loss, extras = function()
        # Adds gradients in pairs. The default, AddN, adds them in an order that varies, and so rounds differently.
        gradients = tf.gradients(loss, weights, aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE)
    return [
        tf.zeros(weight.shape) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, weight in zip(gradients, weights, strict=True)
    ], extras


def rows_of(tensor: tf.Tensor, first: tf.Tensor, size: int) -> tf.Tensor:
    """Returns `size` rows from `first` on, with a shape that is known while the graph is traced."""
    if size == tensor.shape[0]:
        return tensor
    if tensor.dtype == tf.uint8:  # A GPU slices only signed bytes.
        return tf.bitcast(rows_of(tf.bitcast(tensor, tf.int8), first, size), tf.uint8)
    return tf.slice(tensor, [first, *[0] * (len(tensor.shape) - 1)], [size, *tensor.shape[1:]])


def flatten(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unflatten(flat: tf.Tensor, shapes: Sequence[tf.TensorShape]) -> list[tf.Tensor]:
    parts = tf.split(flat, [shape.num_elements() for shape in shapes])
    return [tf.reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]


def on_own_device(method: Method) -> Method:
    """Runs a method within `self.engine.placed`. A method needs that if users call it, and it runs ops itself."""

    @functools.wraps(method)
    def placed_method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with self.engine.placed():
            return method(self, *arguments, **keywords)

    return cast(Method, placed_method)


@dataclasses.dataclass(frozen=True)
class Engine:
    """How one agent computes. Results depend on how a batch is sliced, but not on `lanes`, the number of threads."""

    dtype: tf.DType = tf.float32
    slice_size: int = 4096
    fewest_slices: int = 1
    lanes: int = 1
    eager: bool = False
    xla: bool = False
    direct_calls: bool = False
    traced: list[str] = dataclasses.field(default_factory=list)
    """The names of the graphs that have been traced, once for each trace."""
    skips_repeats: bool = False
    """Whether equal patches of a batch's images may be convolved only once."""
    on_gpu: bool = False
    placed: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext
    """Opens a scope in which ops and new weights go to the agent's device, where that is not TensorFlow's default."""
    needs_own_options: bool = False
    """Whether the process's graph optimiser is not set up as ours, so that each call must bring its options along."""

    def compile(self, function: Callable[..., Any], *, xla: bool = False) -> Callable[..., Any]:
        """Turns a function into a graph. `xla` allows XLA to compile this graph, if the run uses XLA."""

        def traced_function(*arguments: Any) -> Any:
            self.traced.append(function.__qualname__)
            return function(*arguments)

        if self.eager:
            return self._placing(lambda *arguments: function(*tf.nest.map_structure(tf.convert_to_tensor, arguments)))
        # TensorFlow would count the traces of all these closures as one function's, and warn.
        graph = tf.function(functools.partial(traced_function), autograph=False, jit_compile=xla and self.xla)
        if (self.direct_calls or self.needs_own_options) and not (xla and self.xla):
            graph = DirectCall(graph, multithreaded=self.lanes > 1, fuses_ops=not self.direct_calls)
        return self._placing(graph)

    def _placing(self, graph: Callable[..., Any]) -> Callable[..., Any]:
        def placed_graph(*arguments: Any) -> Any:
            with self.placed():
                return graph(*arguments)

        return graph if self.placed is contextlib.nullcontext else placed_graph

    def mean(self, function: SliceFunction, count: int, unit: int = 1) -> Any:
        """Returns the mean over `count` rows, from `function`'s mean of each slice. Sizes are multiples of `unit`."""
        size, whole, rest = self._cut(count, unit)
        if size == count:
            return function(tf.constant(0), count)

        def plus(total: Any, part: Any) -> Any:
            return tf.nest.map_structure(tf.add, total, part)

        slice_graph = self._slice_graph(function, size)
        if self._unrolls(whole):
            total = slice_graph(tf.constant(0))
            for index in range(1, whole):
                total = plus(total, slice_graph(tf.constant(index * size)))
        else:
            zeros = tf.nest.map_structure(lambda part: tf.zeros(part.shape), slice_graph.structured_outputs)
            _, total = tf.while_loop(
                lambda first, _: first < whole * size,
                lambda first, total: (first + size, plus(total, slice_graph(first))),
                (tf.constant(0), zeros),
                parallel_iterations=self.lanes,
            )
        if rest:
            with self._after(total):
                last = function(tf.constant(whole * size), rest)
            total = plus(total, tf.nest.map_structure(lambda part: part * (rest / size), last))
        return tf.nest.map_structure(lambda part: part * (size / count), total)

    def map(self, function: SliceFunction, count: int) -> Any:
        """Calls `function` on each slice of `count` rows, and concatenates the results."""
        size, whole, rest = self._cut(count, 1)
        if size == count:
            return function(tf.constant(0), count)
        slice_graph = self._slice_graph(function, size)
        if not self.eager and not tf.nest.flatten(slice_graph.structured_outputs):
            return slice_graph.structured_outputs  # A loop cannot return nothing, as a bonus without embeddings does.
        if self._unrolls(whole):
            parts = [slice_graph(tf.constant(index * size)) for index in range(whole)]
        else:
            dtypes = tf.nest.map_structure(lambda part: part.dtype, slice_graph.structured_outputs)
            stacked = stack_steps(lambda _, first: (slice_graph(first), first + size), whole, 0, dtypes, self.lanes)
            parts = [tf.nest.map_structure(lambda t: tf.reshape(t, (whole * size, *t.shape[2:])), stacked)]
        if rest:
            with self._after(parts):
                parts.append(function(tf.constant(whole * size), rest))
        return tf.nest.map_structure(lambda *pieces: tf.concat(pieces, axis=0), *parts)

    def _unrolls(self, slices: int) -> bool:
        """Whether the slices do without a loop. Two of them then run side by side, which a GPU has no memory for."""
        return self.eager or slices <= (1 if self.on_gpu else 2)

    def _after(self, results: Any) -> contextlib.AbstractContextManager:
        """On a GPU, the ops that are made inside wait for `results`, so that only one slice takes memory at a time."""
        return tf.control_dependencies(tf.nest.flatten(results) if self.on_gpu else [])

    def _cut(self, count: int, unit: int) -> tuple[int, int, int]:
        """Returns the size of a slice, the number of whole slices, and the number of rows left over."""
        slices = max(self.fewest_slices, math.ceil(count / self.slice_size))
        size = math.ceil(count / unit / slices) * unit
        return size, *divmod(count, size)

    def _slice_graph(self, function: SliceFunction, size: int) -> Any:
        def slice_graph(first: tf.Tensor) -> Any:
            return function(first, size)

        if self.eager:
            return slice_graph
        return tf.function(slice_graph, autograph=False).get_concrete_function(tf.TensorSpec([], tf.int32))
