"""Finds where a graph would copy a value between a GPU and its host. Such a copy waits for all the GPU's queued work.

Each GPU kernel declares which of its inputs and outputs lie in the host's memory. Where a function or a loop begins or
ends, TensorFlow keeps int32 on the host and all other numbers on the GPU.
"""

import tensorflow as tf

from tests.compute.gpu_kernels import gpu_kernel_of

BRANCHES, LOOPS = ("If", "StatelessIf"), ("While", "StatelessWhile")
BOUNDARIES = ("Placeholder", "PartitionedCall", "StatefulPartitionedCall", *BRANCHES, *LOOPS)


def _argument_names(op, arguments):
    """One name for each tensor, since an argument may be a list."""
    for argument in arguments:
        if argument.type_list_attr:
            yield from [argument.name] * len(op.get_attr(argument.type_list_attr))
        else:
            yield from [argument.name] * (op.get_attr(argument.number_attr) if argument.number_attr else 1)


def _on_the_host(op, arguments, index, dtype):
    name = list(_argument_names(op, arguments))[index]
    if dtype == tf.resource or "CPU" in op.device or (op.type in BRANCHES and name == "cond"):
        return True
    if op.type in BOUNDARIES:
        return dtype == tf.int32
    kernel = gpu_kernel_of(op.node_def)
    return kernel is None or name in kernel.host_memory_arg


def _is_made_on_the_host(tensor):
    return _on_the_host(tensor.op, tensor.op.op_def.output_arg, tensor.value_index, tensor.dtype)


def copies(graph, *, in_a_loop=False, to_host=True):
    """Yields each copy as (`Maker -> Reader`, whether it lies in a loop), also within the functions that are called."""
    constants = set()  # TensorFlow computes these once, before the graph runs.
    for op in graph.get_operations():
        if op.type == "Const" or (op.inputs and not op.op_def.is_stateful and {t.op for t in op.inputs} <= constants):
            constants.add(op)
        for index, tensor in enumerate(() if op.type == "Identity" and op.outputs[0].dtype == tf.bool else op.inputs):
            read_on_the_host = _on_the_host(op, op.op_def.input_arg, index, tensor.dtype)
            if op not in constants and read_on_the_host == to_host != _is_made_on_the_host(tensor):
                yield f"{tensor.op.type} -> {op.type}", in_a_loop
        for name, attribute in op.node_def.attr.items():
            if attribute.func.name:
                inner = graph._get_function(attribute.func.name).graph
                yield from copies(inner, in_a_loop=in_a_loop or op.type in LOOPS, to_host=to_host)
                answer = inner.outputs[0].op.inputs[0] if name == "cond" else None
                if to_host and answer is not None and not _is_made_on_the_host(answer):
                    yield f"{answer.op.type} -> the loop's condition", True
