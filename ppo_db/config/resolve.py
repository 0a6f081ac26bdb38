"""Stacks defaults, a preset, a config file and explicit settings into one `Config`."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from ppo_db.config.algorithms import algorithms_with
from ppo_db.config.bonus_settings import SHIPPED, factor_settings, loss_weights, settings_class
from ppo_db.config.checks import check_combination
from ppo_db.config.defaults import default_bonus, defaults, learned_reward_defaults
from ppo_db.config.environment import as_seen, env_factory, identify
from ppo_db.config.names import ALWAYS_STORED, OURS, is_plug_in, parted
from ppo_db.config.network_settings import network_settings
from ppo_db.config.peers import our_name_for
from ppo_db.config.plug_ins import reference
from ppo_db.config.schema import (
    CHANGEABLE_ON_RESUME,
    CHANGEABLE_WITH_NOTICE,
    ORIGINAL_SPELLINGS,
    SETTING_NAMES,
    AtariSettings,
    Config,
    RewardSettings,
    setting_names,
)
from ppo_db.config.sources import canonical, read_preset, read_toml, validated
from ppo_db.config.wrappers import wrapper_text
from ppo_db.errors import UsageError, either, suggest
from ppo_db_envs.adapter import describe
from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec

_ATARI_SPEC = EnvSpec(ObservationSpec((84, 84, 4)), ActionSpec(18))


def explicit_settings(file: str | Path | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What the user asked for, in a config file or directly."""
    given = (canonical(read_toml(file)) if file else {}) | canonical(settings)
    if (kind := given.pop("env_kind", "atari")) not in ("atari", "gymnasium", "factory"):
        raise UsageError(
            f"env_kind {kind!r} is not supported, since it needs ROMs or packages that are not distributed. "
            "Give --env any Gymnasium id instead."
        )
    return {name: _storable(name.removeprefix(OURS), value) for name, value in given.items()}


def _storable(name: str, value: Any) -> Any:
    """Paths as text, and the user's classes and functions by their names."""
    if name == "wrapper" and not isinstance(value, str):
        return list(map(wrapper_text, value)) if isinstance(value, list | tuple) else wrapper_text(value)
    if name in ("bonus", "network") and isinstance(value, type):
        return reference(value)
    return str(value) if isinstance(value, Path) else value


def configure(config: str | Path | None = None, **settings: Any) -> Config:
    """The full settings of a new run. Keywords beat the `config` file, which beats its `preset`."""
    given = explicit_settings(config, settings)
    preset = read_preset(given.get("preset", ""))
    env = given.get("env", Config.model_fields["env"].default)
    given |= _identity(env, given)
    atari = given["env_kind"] == "atari"
    if not atari:
        foreign = (*AtariSettings.model_fields, "max_episode_steps")
        preset = {name: value for name, value in preset.items() if name not in foreign}

    # A first pass finds what the defaults depend on.
    first = {"max_episode_steps": 0, "bonus": default_bonus(given, atari=atari)} | preset | given
    bonus_names = settings_class(validated(RewardSettings, {"bonus": first["bonus"]}).bonus).model_fields
    asked = validated(
        Config, {name: value for name, value in parted(first, bonus_names)[0].items() if name in SETTING_NAMES}
    )
    our_names = setting_names(asked.algo)
    is_whole = given.keys() >= ALWAYS_STORED.intersection(our_names)
    if "find_images" not in asked.model_fields_set and not is_whole:
        asked = asked.model_copy(update={"find_images": True})
    spec = _ATARI_SPEC if atari and not asked.wrapper else env_spec(asked, env)

    ours = defaults(asked, spec) | preset
    if "algo" not in preset:
        ours |= asked.algorithm.own_defaults(asked, spec.observation.has_images)
    ours |= learned_reward_defaults(asked)  # No preset was made for one.
    if is_whole:
        ours = {}  # A run's whole config, which may be older than some settings: those keep their old behaviour.
    ours = {name: value for name, value in ours.items() if name in our_names}
    theirs = {name: value for name, value in preset.items() if name in bonus_names and name not in our_names}
    if atari and asked.bonus == "db":
        theirs = loss_weights(asked.env.removesuffix("NoFrameskip-v4"), asked.variant) | theirs
    given_ours, given_theirs = parted(given, bonus_names)
    resolved = _assembled(ours | given_ours, theirs | given_theirs)
    check_combination(resolved, spec)
    return resolved


def reconfigure(stored: Config, config: str | Path | None = None, **settings: Any) -> Config:
    """The settings of a resumed run: its own, with only those changes that leave its learning alone."""
    given = {"max_time": 0, "profile": False, OURS + "trust": False} | explicit_settings(
        config, settings
    )  # These are one job's.
    if "env" in given:
        env = given["env"]
        # 0.1.0 named a factory's run after the function.
        is_named_so = stored.env_kind == "factory" and stored.env == getattr(env, "__name__", type(env).__name__)
        given |= {"env": stored.env} if is_named_so else _identity(env, given)
    # These decide which other settings there are.
    for name in ("bonus", "algo"):
        _refuse_changes({name: getattr(stored, name)}, {name: given.get(name, getattr(stored, name))})
    bonus_names = settings_class(stored.bonus).model_fields
    ours, theirs = parted(stored.stored(), bonus_names)
    given_ours, given_theirs = parted(given, bonus_names)
    resolved = _assembled(ours | given_ours, theirs | given_theirs)
    # The trip through TOML turns tuples into lists, as storing did.
    after = tomllib.loads(tomli_w.dumps(resolved.stored()))
    changeable = {resolved.stored_name(name) for name in CHANGEABLE_ON_RESUME | CHANGEABLE_WITH_NOTICE}
    _refuse_changes(_assembled(ours, theirs).stored(), {name: after[name] for name in after if name not in changeable})
    return resolved


def env_spec(config: Config, env: Any = None) -> EnvSpec:
    try:
        return as_seen(config, describe(env_factory(config, given=env)))
    except UnusableEnv as error:
        raise UsageError(str(error)) from error


def _refuse_changes(before: dict[str, Any], after: dict[str, Any]) -> None:
    changes = [
        f"{name} from {before.get(name)!r} to {after[name]!r}" for name in after if before.get(name) != after[name]
    ]
    if changes:
        raise UsageError(
            f"a resumed run cannot change {', '.join(changes)}. "
            "Leave that setting out, or start a new run with --init-from."
        )


def _identity(env: Any, given: dict[str, Any]) -> dict[str, Any]:
    try:
        identity = identify(env)
    except UnusableEnv as error:
        raise UsageError(str(error)) from error
    if "sticky" in identity and not validated(AtariSettings, {"sticky": given.get("sticky", True)}).sticky:
        raise UsageError(f"{env} promises sticky actions, but sticky is off. Use {identity['env']} instead.")
    return identity


def _assembled(ours: dict[str, Any], theirs: dict[str, Any]) -> Config:
    """A checked `Config`, from ppo-db's settings and the bonus's."""
    config = validated(Config, {name: value for name, value in ours.items() if name in SETTING_NAMES})
    algo_group, bonus_group = config.algorithm.settings, settings_class(config.bonus)
    known = setting_names(config.algo)
    for name in ours:
        if name not in known and (name, ours[name]) != ("total_envs", 0):  # Which `envs_per_process` implies.
            raise UsageError(_why_unknown(name, config, [*known, *bonus_group.model_fields]))
    of_algo = validated(algo_group, {name: value for name, value in ours.items() if name in algo_group.model_fields})
    config = config.model_copy(
        update={
            "algo_settings": of_algo.model_dump(mode="json", exclude=set(SETTING_NAMES)),
            "bonus_settings": validated(bonus_group, theirs).model_dump(mode="json"),
        }
    )
    if config.episodic != "none":
        config = config.model_copy(update={"episodic_settings": factor_settings(config).model_dump(mode="json")})
    if is_plug_in(config.network):
        config = config.model_copy(update={"network_settings": network_settings(config).model_dump(mode="json")})
    for name, value in config.flat().items():
        try:
            tomli_w.dumps({name: value}).encode()
        except (TypeError, UnicodeEncodeError):
            raise UsageError(
                f"{name} cannot be {value!r}: a config file holds only text, numbers, lists and tables."
            ) from None
    return config


def _why_unknown(name: str, config: Config, known: list[str]) -> str:
    if owners := [bonus for bonus, built_in in SHIPPED.items() if name in built_in.settings.model_fields]:
        return (
            f"{name} is a setting of the bonus {' or '.join(owners)}, not of {config.bonus}. "
            f"Leave it out, or use --bonus {owners[0]}."
        )
    if owners := algorithms_with(name):
        return (
            f"{name} is a setting of the algo {either(owners)}, not of {config.algo}. "
            f"Leave it out, or use --algo {owners[0]}. {our_name_for(name, known)}"
        ).strip()
    hint = our_name_for(name, known) or suggest(name, [*known, *ORIGINAL_SPELLINGS], "ppo-db train --help lists them.")
    return f"unknown setting {name!r}. {hint}"
