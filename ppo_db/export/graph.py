"""`Agent.predict` for a batch, in TensorFlow ops only. Observations and actions are in the env's own format."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db_envs.gymnasium.spaces import SMALLEST_IMAGE
from ppo_db_envs.spec import ActionSpec, ObservationSpec, Part
from ppo_db_envs.teams.layout import TeamLayout


def input_names(spec: ObservationSpec) -> list[str]:
    """Names an input `observation`, or `observation.goal` for a part of a Dict and `observation.0` for a Tuple's.

    A mask that the env gives in its info is the input `action_mask`.
    """
    prefix = () if spec.has_mask_of_info else ("observation",)
    return [".".join(map(str, (*prefix, *part.path))) for part in spec.parts]


def input_specs(agent: Agent, batch: int | None) -> dict[str, tf.TensorSpec]:
    """Describes the tensors that `greedy_step` takes, in their order."""
    parts = zip(input_names(agent.spec.observation), agent.spec.observation.parts, strict=True)
    specs = {name: tf.TensorSpec((batch, *part.shape), part.dtype) for name, part in parts}
    if width := agent.policy.memory_width:
        specs["memory"] = tf.TensorSpec((batch, width), tf.float32)
    return specs


def greedy_step(agent: Agent, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
    """Returns the likeliest `action`, the policy's parameters and, if the policy is recurrent, its `next_memory`."""
    spec, is_recurrent = agent.spec, agent.policy.memory_width > 0
    observations = _encoded(spec.observation, inputs[: len(spec.observation.parts)])
    distribution, _, memory = agent.policy(agent.policy_inputs(observations), inputs[-1] if is_recurrent else None)
    actors: Any = spec.members if hasattr(distribution, "parts") else [spec]
    noise = tf.zeros(sum(actor.action.size for actor in actors))
    actions = distribution.sample(noise)  # With zero noise, the sample is the mode.
    outputs = {"action": _decoded(spec.action, actions), **named_parameters(agent, distribution)}
    if spec.members:
        outputs |= _actions_of_members(TeamLayout(spec.members), outputs["action"])
    return outputs | ({"next_memory": memory} if is_recurrent else {})


def named_parameters(agent: Agent, distribution: Any) -> dict[str, tf.Tensor]:
    """Splits the distribution's parameters by what they are. Those of a team's agent end in its name."""
    by_suffix = {"": distribution}
    if hasattr(distribution, "parts"):
        by_suffix = {f".{member.name}": own for member, own in zip(agent.spec.members, distribution.parts, strict=True)}
    return {
        name + suffix: tf.split(own.parameters, len(own.PARTS), axis=1)[index]
        for suffix, own in by_suffix.items()
        for index, name in enumerate(own.PARTS)
    }


def _actions_of_members(layout: TeamLayout, joint: tf.Tensor) -> dict[str, tf.Tensor]:
    """Does in TensorFlow what `TeamLayout.decode` does in NumPy."""
    actions = {}
    for member, columns in zip(layout.members, layout.actions, strict=True):
        own = tf.cast(joint[:, columns], tf.float32)
        actions[f"action.{member.name}"] = _decoded(member.action, tf.round(own) if member.action.is_discrete else own)
    return actions


def _encoded(spec: ObservationSpec, values: tuple[tf.Tensor, ...]) -> tf.Tensor:
    """Does in TensorFlow what `ObservationCodec.encode` does in NumPy, and gives float32."""
    rows = []
    for part, value in zip(spec.parts, values, strict=True):
        if part.counts:
            rows.append(_one_hot(part, value))
            continue
        numbers = tf.cast(value, tf.float32)
        if _has_channels_first(part):
            numbers = tf.transpose(numbers, (0, 2, 3, 1))
        rows.append(tf.reshape(numbers, (-1, part.width)))
    return tf.reshape(tf.concat(rows, axis=1), (-1, *spec.shape))


def _has_channels_first(part: Part) -> bool:
    is_byte_array = part.dtype == "uint8" and len(part.shape) == 3
    return is_byte_array and part.shape[0] < SMALLEST_IMAGE <= min(part.shape[1:])


def _one_hot(part: Part, values: tf.Tensor) -> tf.Tensor:
    """Joins the one-hot codes of all the part's elements. Column j is 1 if element `elements[j]` is `options[j]`."""
    elements = np.repeat(np.arange(len(part.counts)), part.counts)
    options = np.concatenate([start + np.arange(count) for start, count in zip(part.starts, part.counts, strict=True)])
    flat = tf.reshape(tf.cast(values, tf.int64), (-1, math.prod(part.shape)))
    return tf.cast(tf.gather(flat, elements, axis=1) == options, tf.float32)


def _decoded(spec: ActionSpec, actions: tf.Tensor) -> tf.Tensor:
    """Does in TensorFlow what `ActionCodec.decode` does in NumPy."""
    part = spec.part
    assert part
    if spec.is_discrete:
        actions = tf.cast(actions, tf.int64) + np.array(part.starts, np.int64)
    else:
        dtype = np.promote_types(part.dtype, np.float32)
        low, high = (np.array(bound, dtype) for bound in (spec.low, spec.high))
        actions = tf.minimum(tf.maximum(tf.cast(actions, dtype), low), high)
    return tf.reshape(tf.cast(actions, part.dtype), (-1, *part.shape))
