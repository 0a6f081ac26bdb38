"""Writes the model card of an exported folder, in Markdown."""

import re

import ppo_db
from ppo_db.analysis.text import counted, printable
from ppo_db.config.aids import aids_of
from ppo_db.config.protocols import Protocol
from ppo_db.config.redaction import WITHHELD
from ppo_db.export.privacy import public_config, settings_with_paths, settings_with_secrets
from ppo_db.playback.scoring import Score, describe_score
from ppo_db.storage.model import SHARED_SETTINGS, SavedModel


def model_card(model: SavedModel, score: Score | None) -> str:
    arguments = "observation, info=info" if model.config.action_mask == "info" else "observation"
    paragraphs = [
        "# A ppo-db agent",
        f"This reinforcement-learning agent was exported by ppo-db {ppo_db.__version__}.",
        _bullets(_facts(model)),
        "## Score",
        _score(score),
        "## How to use it",
        f'DIR stands for this folder. In Python, `ppo_db.load_agent("DIR").predict({arguments})` chooses an action.',
        "\n".join(["```", *_commands(score), "```"]),
        "## Limits",
        _bullets(_limits(model)),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _facts(model: SavedModel) -> list[str]:
    config, spec = public_config(model.config), model.spec
    variant = f", variant {config.variant}" if config.env_kind == "atari" else ""
    facts = [f"Environment: {_code(config.env)}{variant}"]
    if config.env_kind == "atari":
        facts.append(f"Protocol of training: {Protocol.of(dict(model.config)).sentence()}")
    if config.env_kwargs:
        facts.append(f"Environment arguments: {_code(str(config.env_kwargs))}")
    if config.wrapper:
        facts.append(f"Wrappers, innermost first: {', '.join(map(_code, config.wrapper))}")
    return [
        *facts,
        f"Algorithm: {_code(config.algo)}",
        f"Network: {_code(config.network)}" + (", with a GRU" if config.recurrent else ""),
        f"Bonus: {_code(config.bonus)}" + ("" if config.episodic == "none" else f", times {_code(config.episodic)}"),
        f"Training: {counted(model.steps, 'step')}, seed {config.seed}",
        f"Observations, as the network takes them: {spec.observation.dtype} of shape {spec.observation.shape}",
        f"Actions: {spec.action.size} {'discrete' if spec.action.is_discrete else 'continuous'}",
    ]


def _score(score: Score | None) -> str:
    if score is None:
        return "Not measured: the environment came from a Python function, which `ppo-db export` cannot call."
    return (
        f"{describe_score(score)}\n\nA score is the sum of the environment's rewards in one episode, without any "
        "bonus. The interval is Student's t interval over the episodes, which `score.json` lists."
    )


def _commands(score: Score | None) -> list[str]:
    export = "ppo-db export DIR --out policy.onnx"
    if score is None:  # The other commands cannot make an env that came from a Python function.
        return [export]
    evaluate = f"ppo-db eval DIR --episodes {score['episodes']} --seed {score['seed']}"
    evaluate += " --greedy" if score["greedy"] else ""
    evaluate += f" --max-steps {score['max_steps']}" if score["max_steps"] else ""
    return [evaluate, f"ppo-db train --config DIR/{SHARED_SETTINGS} --init-from DIR", export]


def _limits(model: SavedModel) -> list[str]:
    limits = ["The agent comes from one training run, so its score says nothing about other seeds."]
    limits += [_plain(sentence) for sentence in aids_of(model.config).values()]
    if model.config.route or model.config.start_from:
        limits.append("The states that it was trained from are not in this folder, and the agent does not need them.")
    if model.memories:
        limits.append("The bonus's memory of the states seen in training is left out. The policy does not need it.")
    if names := ", ".join(map(_code, settings_with_paths(model.config))):
        limits.append(f"Paths in {names} are shortened to their last part. Put those files in the current folder.")
    if names := ", ".join(map(_code, settings_with_secrets(model.config))):
        limits.append(
            f"Addresses and secrets in {names} are left out, and read `{WITHHELD}`. "
            f"Write the real values into `{SHARED_SETTINGS}`. Until then, ppo-db refuses to make what needs them."
        )
    return [*limits, f"The folder holds no code. Install any environment or class that `{SHARED_SETTINGS}` names."]


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _plain(text: str) -> str:
    """Escapes the signs with which markup, links and HTML begin."""
    return re.sub(r"[\\`*_<>\[\]&:@]", r"\\\g<0>", printable(text))


def _code(text: str) -> str:
    """Wraps the text in enough backticks that no markup, link or HTML in it takes effect."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"
