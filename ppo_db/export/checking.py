"""Plays an ONNX model under onnxruntime beside the agent that it was made from."""

from typing import Any

import numpy as np
import onnxruntime

from ppo_db.agent import Agent
from ppo_db.errors import UsageError
from ppo_db.export.graph import input_name
from ppo_db_envs.gymnasium.nests import assembled
from ppo_db_envs.gymnasium.spaces import ObservationCodec
from ppo_db_envs.spec import Part

STEPS, USUAL_BATCH = 8, 4
TOLERANCE = 1e-3
"""Of the largest number in an output. The two runtimes add in different orders."""


def check_export(agent: Agent, model: bytes, batch: int | None = None) -> int:
    """Raises UsageError unless it acts as `agent.predict` does. Returns the number of observations compared."""
    rng, rows, parts = np.random.default_rng(0), batch or USUAL_BATCH, agent.spec.observation.parts
    memory = np.zeros((rows, agent.policy.memory_width), np.float32)
    session = _session(model)
    for _ in range(STEPS):
        values = _made_up_observations(agent, rng, rows)
        inputs = dict(zip(map(input_name, parts), values, strict=True)) | ({"memory": memory} if memory.size else {})
        outputs = _run(session, inputs)
        for row in range(rows):
            observation = assembled({part.path: value[row] for part, value in zip(parts, values, strict=True)})
            _compare(agent, observation, memory[row : row + 1], {name: array[row] for name, array in outputs.items()})
        memory = outputs.get("next_memory", memory)
    return STEPS * rows


def _refusal(cause: str) -> UsageError:
    return UsageError(f"the export {cause}, so nothing was written. Share the run as a folder, with --out DIR.")


def _session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Its threads would bind to CPUs that a job may not have been given.
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise _refusal(f"does not load in onnxruntime ({error})") from error


def _run(session: onnxruntime.InferenceSession, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    names = [output.name for output in session.get_outputs()]
    try:
        return dict(zip(names, session.run(names, inputs), strict=True))
    except Exception as error:
        raise _refusal(f"does not run in onnxruntime ({error})") from error


def _made_up_observations(agent: Agent, rng: np.random.Generator, rows: int) -> list[np.ndarray]:
    """An array for each part. Floats lie where the input scaling has seen them, so that it clips few."""
    means, spreads = agent.scaling.mean.numpy().ravel(), np.sqrt(agent.scaling.variance.numpy().ravel())
    values, first = [], 0
    for part in agent.spec.observation.parts:
        own = slice(first, first + part.width)
        values.append(_made_up_part(part, means[own], spreads[own], rng, rows).reshape(rows, *part.shape))
        first = own.stop
    return values


def _made_up_part(
    part: Part, means: np.ndarray, spreads: np.ndarray, rng: np.random.Generator, rows: int
) -> np.ndarray:
    if part.counts:
        return (rng.integers(part.counts, size=(rows, len(part.counts))) + part.starts).astype(part.dtype)
    if part.dtype == "uint8":
        return rng.integers(256, size=(rows, part.width), dtype=np.uint8)
    numbers = rng.normal(means, spreads, (rows, part.width))
    return (numbers if np.issubdtype(part.dtype, np.floating) else np.abs(numbers.round())).astype(part.dtype)


def _compare(agent: Agent, observation: Any, memory: np.ndarray, exported: dict[str, np.ndarray]) -> None:
    action, next_memory = agent.predict(observation, memory, deterministic=True)
    logits = agent.logits(ObservationCodec(agent.spec.observation).encode(observation)[None], memory)[0]
    expected = {"logits": logits} | ({} if next_memory is None else {"next_memory": next_memory[0]})
    for name, own in expected.items():
        if not (gap := np.abs(exported[name] - own).max()) <= _allowance(own):
            raise _refusal(f"differs from the agent, by {gap:.3g} in its {name}")
    if agent.spec.action.is_discrete:
        is_same = np.array_equal(exported["action"], action) or _is_tie(agent, logits)
    else:
        is_same = np.allclose(exported["action"], action, rtol=0, atol=_allowance(logits))
    if not is_same:
        raise _refusal(f"takes the action {exported['action']} where the agent takes {action}")


def _allowance(output: np.ndarray) -> float:
    return TOLERANCE * float(np.abs(output).max()) + 1e-7


def _is_tie(agent: Agent, logits: np.ndarray) -> bool:
    """Whether rounding alone may decide between the two best options of some choice."""
    choices = np.split(logits, np.cumsum(agent.spec.action.choices)[:-1])
    return any(np.ptp(np.sort(options)[-2:]) <= 2 * _allowance(logits) for options in choices if len(options) > 1)
