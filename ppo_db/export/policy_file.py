"""Turns a saved policy into an ONNX model, and checks that the model acts as the agent does."""

import dataclasses
import importlib.util

from ppo_db.config.trust import vet
from ppo_db.errors import UsageError
from ppo_db.playback.loading import announce, make_agent, unchanged_spec
from ppo_db.storage.model import SavedModel

_POLICY_ONLY = {"bonus": "none", "bonus_settings": {}, "episodic": "none", "episodic_settings": {}, "callback": ""}
"""Without its bonus and callback, a run can be exported even if their modules are not installed or not trusted."""
_IN_FLOAT32 = {"precision": "float32", "tf32": False, "device": "cpu"}
"""onnxruntime cannot compute in bfloat16 on a CPU, and the weights are stored in float32 in any case."""


def export_policy(source: str, trust: bool, batch: int | None) -> tuple[bytes, list[str]]:
    """Returns the content of the ONNX file, and lines of text that describe it to the user."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "tf2onnx"))):
        raise UsageError('an ONNX file needs the onnx extra. In your ppo-db checkout, run: pip install ".[onnx]"')
    saved = SavedModel.read_trained(source)
    config = saved.config.model_copy(update=_POLICY_ONLY | _IN_FLOAT32)
    vet(config, source, trust)
    if not config.algorithm.learns:
        raise UsageError(f"a run of {config.algo} has no policy to export. Give a run that learned one.")
    announce(saved, source)
    agent = make_agent(_with_spaces(dataclasses.replace(saved, config=config, memories={})))
    from ppo_db.export.checking import check_export  # These import TensorFlow, so they come after the checks.
    from ppo_db.export.conversion import describe_signature, to_onnx

    converted = to_onnx(agent, batch)
    content, lines = converted.SerializeToString(), describe_signature(converted)
    compared = check_export(agent, content, batch)
    lines.append(f"Under onnxruntime, the file chose the same actions as the agent on {compared} random observations.")
    if saved.config.precision != "float32":
        lines.append("Both computed in float32. In bfloat16 the agent may choose differently between close actions.")
    return content, lines


def _with_spaces(model: SavedModel) -> SavedModel:
    """The file's inputs follow the env's observation space. If the model does not store that, the env is asked."""
    if model.spec.observation.parts:
        return model
    if model.config.env_kind == "factory":
        raise UsageError(
            f"this model does not hold the spaces of its env, {model.config.env}, which came from a Python function. "
            "Train one update with init_from set to it, and export that run. A Dict's keys must be text."
        )
    return dataclasses.replace(model, spec=unchanged_spec(model))
