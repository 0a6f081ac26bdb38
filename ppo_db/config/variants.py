"""The names of games and their variants. A variant says which kinds of noise are on: `clean`, `box` or `box+sticky`."""

from collections.abc import Mapping
from typing import Any

from ppo_db.errors import UsageError, suggest

SWITCHES = {"pixel": "pixel_noise", "box": "box_noise", "sticky": "sticky"}
_ORDER = ("clean", "box", "pixel", "sticky")


def game_name(env: str) -> str:
    return env.removesuffix("NoFrameskip-v4")


def variant_name(settings: Mapping[str, Any]) -> str:
    return "+".join(name for name, switch in SWITCHES.items() if settings.get(switch)) or "clean"


def variant_switches(variant: str) -> dict[str, bool]:
    """Returns the settings that a variant's name stands for."""
    parts = [] if variant == "clean" else variant.split("+")
    for part in parts:
        if part not in SWITCHES:
            choices = "Choose clean, box, pixel or sticky, or join the last three with +."
            hint = suggest(part, SWITCHES if len(parts) > 1 else _ORDER, choices)
            raise UsageError(f"unknown variant {variant!r}. {hint}")
    return {switch: name in parts for name, switch in SWITCHES.items()}


def variant_order(variant: str) -> tuple[int, str]:
    return _ORDER.index(variant) if variant in _ORDER else len(_ORDER), variant
