"""Runs an ONNX model under onnxruntime, and compares it with the agent that it was made from."""

from typing import Any

import numpy as np
import onnxruntime

from ppo_db.agent import Agent
from ppo_db.errors import UsageError
from ppo_db.export.graph import input_names, named_parameters
from ppo_db.models.distributions import ILLEGAL
from ppo_db_envs.gymnasium.nests import assembled
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec
from ppo_db_envs.teams.layout import TeamLayout

STEPS, DEFAULT_BATCH = 8, 4
TOLERANCE = 1e-3
"""The allowed difference, relative to an output's largest number. The two runtimes add in different orders."""


def check_export(agent: Agent, model: bytes, batch: int | None = None) -> int:
    """Raises UsageError unless the model acts as `agent.predict` does. Returns how many observations were compared."""
    rng, rows, parts = np.random.default_rng(0), batch or DEFAULT_BATCH, agent.spec.observation.parts
    memory = np.zeros((rows, agent.policy.memory_width), np.float32)
    for _ in range(STEPS):
        values = _random_observations(agent, rng, rows)
        inputs = dict(zip(input_names(agent.spec.observation), values, strict=True))
        outputs = _run(model, inputs | ({"memory": memory} if memory.size else {}))
        for row in range(rows):
            observation = assembled({part.path: value[row] for part, value in zip(parts, values, strict=True)})
            _compare(agent, observation, memory[row : row + 1], {name: array[row] for name, array in outputs.items()})
        memory = outputs.get("next_memory", memory)
    return STEPS * rows


def _refusal(cause: str) -> UsageError:
    return UsageError(f"the export {cause}, so nothing was written. Share the run as a folder, with --out DIR.")


def _run(model: bytes, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # More threads would bind to CPUs that a job may not have been given.
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))
    except Exception as error:
        raise _refusal(f"does not run in onnxruntime ({error})") from error


def _random_observations(agent: Agent, rng: np.random.Generator, rows: int) -> list[np.ndarray]:
    """Draws an array for each part of the observation. Floats follow the input scaling, so that few are clipped."""
    means, spreads = agent.scaling.mean.numpy().ravel(), np.sqrt(agent.scaling.variance.numpy().ravel())
    arrays, end = [], 0
    for part in agent.spec.observation.parts:
        start, end = end, end + part.width
        values: np.ndarray
        if part.counts:
            values = rng.integers(part.counts, size=(rows, len(part.counts))) + part.starts
        elif part.dtype == "uint8":
            values = rng.integers(256, size=(rows, part.width), dtype=np.uint8)
        else:
            values = rng.normal(means[start:end], spreads[start:end], (rows, part.width))
            values = values if np.issubdtype(part.dtype, np.floating) else np.abs(values.round())
        arrays.append(values.astype(part.dtype).reshape(rows, *part.shape))
    return arrays


def _compare(agent: Agent, observation: Any, memory: np.ndarray, exported: dict[str, np.ndarray]) -> None:
    encoded = ObservationCodec(agent.spec.observation).encode(observation)[None]
    choice, distribution = agent.act(encoded, None, memory), agent.policy(agent.policy_inputs(encoded), memory)[0]
    parameters = distribution.parameters.numpy()[0]
    for name, values in named_parameters(agent, distribution).items():
        _require_close(name, exported[name], values.numpy()[0], _allowance(parameters))
    if memory.size:
        _require_close("next_memory", exported["next_memory"], choice.memory[0], _allowance(choice.memory))
    if agent.spec.members:
        layout = TeamLayout(agent.spec.members)
        for name, own in layout.decode(exported["action"], layout.names).items():
            _require_close(f"action.{name}", exported[f"action.{name}"], own, 0.0)
    action = ActionCodec(agent.spec.action).decode(choice.actions[0])
    if agent.spec.action.is_discrete:
        is_same = np.array_equal(exported["action"], action) or _is_tie(agent, parameters)
    else:
        is_same = np.allclose(exported["action"], action, rtol=0, atol=_allowance(parameters))
    if not is_same:
        raise _refusal(f"takes the action {exported['action']} where the agent takes {action}")


def _require_close(name: str, exported: np.ndarray, expected: np.ndarray, allowance: float) -> None:
    gap = np.abs(exported - expected).max()
    if not gap <= allowance:  # Also true of NaN.
        raise _refusal(f"differs from the agent, by {gap:.3g} in its {name}")


def _allowance(output: np.ndarray) -> float:
    return TOLERANCE * float(np.abs(output[output > ILLEGAL]).max(initial=0)) + 1e-7


def _is_tie(agent: Agent, logits: np.ndarray) -> bool:
    """Whether the two best options of a discrete action are so close that rounding may decide between them."""
    choices = np.split(logits, np.cumsum(agent.spec.action.choices)[:-1])
    return any(np.ptp(np.sort(options)[-2:]) <= 2 * _allowance(logits) for options in choices if len(options) > 1)
