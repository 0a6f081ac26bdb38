"""Traces an agent's policy and converts the graph to ONNX, which works for a plug-in's network too."""

from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tf2onnx.handler import tf_op

import ppo_db
from ppo_db.agent import Agent
from ppo_db.errors import UsageError, described
from ppo_db.export.graph import greedy_step, input_specs

OPSET = 18


@tf_op("Erfc")
class Erfc:
    """Converts Erfc, which TensorFlow's GELU uses and tf2onnx lacks, to 1 − Erf."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **options: Any) -> None:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.input[0]))
        one = graph.make_const(tf2onnx.utils.make_name("one"), np.ones((), dtype))
        erf = graph.make_node("Erf", [node.input[0]])
        node.type = "Sub"
        graph.replace_inputs(node, [one.output[0], erf.output[0]])


def to_onnx(agent: Agent, batch: int | None = None) -> onnx.ModelProto:
    """Returns an ONNX model that holds the weights. Without `batch`, it takes batches of any size."""
    inputs = input_specs(agent, batch)
    # A Dict's keys and agents' names may be any text, which TensorFlow does not allow. So ports are named later.
    names = {f"input_{index}": name for index, name in enumerate(inputs)}
    signature = [tf.TensorSpec.from_spec(inputs[name], stand_in) for stand_in, name in names.items()]

    @tf.function(autograph=False)
    def function(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = greedy_step(agent, *tensors)
        stand_ins = {f"output_{index:06d}": name for index, name in enumerate(outputs)}  # TensorFlow sorts them.
        names.update(stand_ins)
        return {stand_in: outputs[name] for stand_in, name in stand_ins.items()}

    try:
        model, _ = tf2onnx.convert.from_function(function, signature, opset=OPSET)
    except Exception as error:
        fix = "Share" if batch else "If its network needs to know the batch size, add --batch 1. Otherwise share"
        message = f"cannot convert the policy: {described(error)}. {fix} the run as a folder, with --out DIR."
        raise UsageError(message) from error
    if unknown := sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type, node.domain)}):
        raise UsageError(
            f"the policy's network uses {', '.join(unknown)}, which ONNX lacks. Write it with other ops, "
            "or share the run as a folder, with --out DIR."
        )
    _embed_constants(model.graph, function.get_concrete_function(*signature))
    for port in model.graph.input:
        model.graph.node.insert(0, onnx.helper.make_node("Identity", [names[port.name]], [port.name]))
        port.name = names[port.name]
    for port in model.graph.output:
        model.graph.node.append(onnx.helper.make_node("Identity", [port.name], [names[port.name]]))
        port.name = names[port.name]
    if batch is None:
        for port in (*model.graph.input, *model.graph.output):
            port.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.producer_name, model.producer_version = "ppo-db", ppo_db.__version__
    return model


def _embed_constants(graph: onnx.GraphProto, traced: Any) -> None:
    """Stores in the model each tensor that the network made before tracing, which tf2onnx would make an input."""
    captured = {placeholder.name: tensor for tensor, placeholder in traced.graph.captures}
    for port in [port for port in graph.input if port.name in captured]:
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(captured[port.name]), port.name))
        graph.input.remove(port)


def describe_signature(model: onnx.ModelProto) -> list[str]:
    """Returns a line for each input and output, such as `input observation: float32 [batch, 4]`."""
    lines = []
    for role, ports in (("input", model.graph.input), ("output", model.graph.output)):
        for port in ports:
            tensor = port.type.tensor_type
            shape = ", ".join(axis.dim_param or str(axis.dim_value) for axis in tensor.shape.dim)
            lines.append(f"{role} {port.name}: {onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)} [{shape}]")
    return lines
