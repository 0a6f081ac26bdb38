"""The model card of a shared folder, in Markdown."""

import re
from typing import Any

import ppo_db
from ppo_db.analysis.text import counted, printable
from ppo_db.export.privacy import Public
from ppo_db.storage.model import SHARED_SETTINGS, SavedModel


def model_card(model: SavedModel, public: Public, score: dict[str, Any] | None) -> str:
    config, spec = public.config, model.spec
    facts = [f"Env: {_code(config.env)}" + (f", variant {config.variant}" if config.env_kind == "atari" else "")]
    if config.env_kwargs:
        facts.append(f"Its arguments: {_code(str(config.env_kwargs))}")
    if config.wrapper:
        facts.append(f"Wrappers, innermost first: {', '.join(map(_code, config.wrapper))}")
    facts += [
        f"Algorithm: {_code(config.algo)}, with the network {_code(config.network)}" + " and a GRU" * config.recurrent,
        f"Bonus: {_code(config.bonus)}" + ("" if config.episodic == "none" else f", times {_code(config.episodic)}"),
        f"Training: {counted(model.steps, 'step')}, seed {config.seed}",
        f"Observations: {spec.observation.dtype} of shape {spec.observation.shape}, once encoded",
        f"Actions: {spec.action.size} {'discrete' if spec.action.is_discrete else 'continuous'}",
    ]
    sections = {
        "# A ppo-db agent": f"Exported by ppo-db {ppo_db.__version__}.\n\n{_bullets(facts)}",
        "## Score": _score(score),
        "## Use": _use(score),
        "## Limits": _bullets(_limits(model, public)),
    }
    return "\n\n".join(f"{heading}\n\n{text}" for heading, text in sections.items()) + "\n"


def describe_score(score: dict[str, Any]) -> str:
    interval = "" if score["low"] is None else f" (95% interval {score['low']:.2f} to {score['high']:.2f})"
    actions = "greedy" if score["greedy"] else "sampled"
    played = f"{counted(score['episodes'], 'episode')} with {actions} actions, seed {score['seed']}"
    cut = f" {counted(score['cut'], 'episode')} reached the limit on steps." if score["cut"] else ""
    return f"Mean score {score['mean']:.2f}{interval}, over {played}.{cut}"


def _score(score: dict[str, Any] | None) -> str:
    if score is None:
        return "Not measured: the env came from a Python function, which the export could not call."
    return (
        f"{describe_score(score)}\n\n"
        "A score is the sum of an episode's own rewards, without any bonus. The interval is Student's, over episodes. "
        "`score.json` lists them."
    )


def _use(score: dict[str, Any] | None) -> str:
    commands = [f"ppo-db train --config DIR/{SHARED_SETTINGS} --init-from DIR", "ppo-db export DIR --out policy.onnx"]
    if score is None:
        commands.pop(0)
    else:
        options = " --greedy" * score["greedy"] + (f" --max-steps {score['max_steps']}" if score["max_steps"] else "")
        commands.insert(0, f"ppo-db eval DIR --episodes {score['episodes']} --seed {score['seed']}{options}")
    lines = "\n".join(commands)
    return f'DIR is this folder. In Python, `ppo_db.load_agent("DIR").predict(observation)` acts.\n\n```\n{lines}\n```'


def _limits(model: SavedModel, public: Public) -> list[str]:
    limits = ["It is one training run. The score says nothing about other seeds."]
    if model.config.init_from:
        limits.append("It started from another agent's weights, whose steps are not counted here.")
    if model.memories:
        limits.append("What its bonus remembered of training is left out. The policy does not need it.")
    if public.shortened:
        names = ", ".join(map(_code, public.shortened))
        limits.append(f"Paths in {names} are cut down to their last part. Those files must be in the current folder.")
    return [*limits, f"It holds no code. An env or a class that `{SHARED_SETTINGS}` names must be installed."]


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _code(text: str) -> str:
    """A span in which no markup, link or HTML takes effect."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"
