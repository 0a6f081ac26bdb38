"""Atari protocols: the rules of play on which a score depends. Scores can be compared only under the same rules."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from ppo_db.errors import UsageError, suggest

# `ppo_db_envs` has these numbers too. They are not imported, so that reading runs need not load Gymnasium.
FRAME_SKIP, STICKY_PROBABILITY, USUAL_NOOPS, SHORT_LIMIT, LONG_LIMIT = 4, 0.25, 30, 4500, 27_000


class Protocol(NamedTuple):
    """The fields are settings of a run. Their defaults are the rules of the Dynamic Bottleneck's code."""

    sticky: bool = False
    noop_max: int = USUAL_NOOPS
    max_episode_steps: int = SHORT_LIMIT
    end_on_life_loss: bool = False
    full_action_space: bool = False
    # A named protocol leaves these open.
    fire_at_reset: bool = False
    mode: int | None = None
    difficulty: int | None = None
    start_from: str = ""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Returns the rules that are in force under these settings, whichever protocol the user began with."""
        return cls(**{name: settings[name] for name in cls._fields if name in settings})

    def settings(self) -> dict[str, Any]:
        """Returns the five settings that `--protocol` sets."""
        return dict(zip(self._fields[:5], self, strict=False))

    def name(self, *, evaluating: bool = False) -> str:
        """Returns the name of the protocol with these five settings, or `custom`."""
        for name, named in PROTOCOLS.items():
            rules = named.in_evaluation_of(self) if evaluating else named
            if rules.settings() == self.settings() and not self.start_from:
                return name
        return "custom"

    def in_evaluation_of(self, trained: "Protocol") -> Self:
        """Under `noop`, lost lives end only training episodes. So only an agent that was trained so is told of them."""
        return self._replace(end_on_life_loss=self.end_on_life_loss and trained.end_on_life_loss)

    def sentence(self, *, evaluating: bool = False) -> str:
        """States the rules in a sentence that can go into a paper."""
        sticky = f"sticky actions (probability {STICKY_PROBABILITY})" if self.sticky else "no sticky actions"
        noops = f"starts with 1 to {self.noop_max} no-ops" if self.noop_max else "no no-op starts"
        rules = [
            sticky,
            "starts from a stored state" if self.start_from else noops,
            f"a limit of {self.max_episode_steps * FRAME_SKIP:,} frames",
            "all 18 actions" if self.full_action_space else "the minimal action set",
            *(["FIRE pressed at each start"] if self.fire_at_reset else []),
            *(f"{name} {value}" for name in ("mode", "difficulty") if (value := getattr(self, name)) is not None),
            "a lost life signalled as an episode's end" if self.end_on_life_loss else "no signal at a lost life",
        ]
        name = self.name(evaluating=evaluating)
        known_as = "" if name == "custom" else f" (ppo-db's protocol {name})"
        return f"Games are played with a frame skip of {FRAME_SKIP}, {', '.join(rules[:-1])} and {rules[-1]}{known_as}."


PROTOCOLS = {
    "db": Protocol(),
    "sticky": Protocol(sticky=True, noop_max=0, max_episode_steps=LONG_LIMIT),  # Dopamine, after Machado et al., 2018
    "noop": Protocol(max_episode_steps=LONG_LIMIT, end_on_life_loss=True),  # DQN and its successors
}


def protocol_settings(name: Any) -> dict[str, Any]:
    """Returns the settings that a protocol's name stands for. The name "" stands for none."""
    if name == "":
        return {}
    if not isinstance(name, str) or name not in PROTOCOLS:
        raise UsageError(f"unknown protocol {name!r}. {suggest(str(name), PROTOCOLS)}")
    return PROTOCOLS[name].settings()


def changes_for_play(trained: Mapping[str, Any], rules: dict[str, Any], switches: Mapping[str, bool]) -> dict[str, Any]:
    """Returns the settings that change when a `trained` agent plays under a protocol's `rules` and a variant.

    Either may be empty. As in a study, a variant adds noise to a protocol's rules, and takes none away.
    """
    changes: dict[str, Any] = dict(switches)
    if rules:
        rules = Protocol(**rules).in_evaluation_of(Protocol.of(trained)).settings()
        rules["full_action_space"] = trained["full_action_space"]  # The agent knows no other actions.
        changes = rules | changes | {"sticky": rules["sticky"] or changes.get("sticky", False)}
    elif trained["protocol"] == "sticky":
        changes["sticky"] = changes.get("sticky") or trained["sticky"]
    if changes.get("sticky", trained["sticky"]) != (rules or trained)["sticky"]:
        changes["noop_max"] = 0 if changes["sticky"] else USUAL_NOOPS  # Sticky actions take the place of no-ops.
    return changes
