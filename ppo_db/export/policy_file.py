"""A saved policy as a checked ONNX file."""

import dataclasses
import importlib.util

from ppo_db.errors import UsageError
from ppo_db.export.spaces import unchanged_spec
from ppo_db.quiet import import_tensorflow
from ppo_db.storage.model import SavedModel

_EXTRA = ("onnx", "onnxruntime", "tf2onnx")


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise UsageError('an ONNX file needs the onnx extra. In your ppo-db checkout, run: pip install ".[onnx]"')


def only_policy(model: SavedModel) -> SavedModel:
    """Without its bonus and callback, whose modules then need be neither installed nor trusted."""
    blank = {"bonus": "none", "bonus_settings": {}, "episodic": "none", "episodic_settings": {}, "callback": ""}
    return dataclasses.replace(model, config=model.config.model_copy(update=blank), memories={})


def export_policy(model: SavedModel, batch: int | None = None) -> tuple[bytes, list[str]]:
    """The file's content, and lines that tell its user what it takes and gives."""
    if not model.config.algorithm.learns:
        raise UsageError(f"a run of {model.config.algo} has no policy to export. Give a run that learned one.")
    model = _with_parts(model)
    import_tensorflow()
    from ppo_db.agent import agent_of
    from ppo_db.export.checking import check_export
    from ppo_db.export.conversion import describe_ends, to_onnx

    # onnxruntime's CPUs cannot compute in bfloat16, and the weights are float32 in any case.
    precise = model.config.model_copy(update={"precision": "float32", "tf32": False, "device": "cpu"})
    agent = agent_of(dataclasses.replace(model, config=precise))
    converted = to_onnx(agent, batch)
    content = converted.SerializeToString()
    compared = check_export(agent, content, batch)
    lines = [*describe_ends(converted), f"Under onnxruntime it acted as the agent does on {compared} observations."]
    if model.config.precision != "float32":
        lines.append("Both computed in float32. In bfloat16 the agent may choose otherwise between close actions.")
    return content, lines


def _with_parts(model: SavedModel) -> SavedModel:
    """If the model does not say in what form its env gives observations, the env is asked."""
    if model.spec.observation.parts:
        return model
    if model.config.env_kind == "factory":
        raise UsageError(
            f"this model does not hold the spaces of its env, {model.config.env}, which came from a Python function. "
            "Train one update with init_from set to it, and export that run. A Dict's keys must be text."
        )
    return dataclasses.replace(model, spec=unchanged_spec(model))
