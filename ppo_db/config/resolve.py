"""Turns a preset, a config file and keywords into the checked `Config` of a new or resumed run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from ppo_db.config.algorithms.table import algorithms_with
from ppo_db.config.bonuses.table import SHIPPED, factor_settings, settings_class
from ppo_db.config.checks import check_combination
from ppo_db.config.defaults import Choices, Values, default_bonus, layers, preset_for_env
from ppo_db.config.environment import identify, promised_limit, spec_for_defaults, with_mask_of_env
from ppo_db.config.fields import validated
from ppo_db.config.networks import network_settings
from ppo_db.config.peers import our_name_for
from ppo_db.config.plug_ins import is_plug_in, reference
from ppo_db.config.protocols import protocol_settings
from ppo_db.config.redaction import filled_in, refuse_withheld
from ppo_db.config.resuming import ADDRESSES, changes, refuse_changes
from ppo_db.config.reusing import is_another_experiment, own_settings
from ppo_db.config.routes import game_of_route
from ppo_db.config.run_config import BONUS_PREFIX, DECISIVE, ENV_SETTINGS, PROVENANCE, SETTING_NAMES, Config
from ppo_db.config.run_names import RunNames
from ppo_db.config.schema import AtariSettings, RunSettings
from ppo_db.config.sources import (
    ORIGINAL_SPELLINGS,
    canonical,
    read_config_file,
    read_preset,
    read_stored_config,
    read_unedited_config,
)
from ppo_db.config.trust import vet, vet_config_file
from ppo_db.config.wrappers import wrapper_text
from ppo_db.errors import UsageError, either, suggest
from ppo_db.migrations import is_former_name_of

_RESET_FOR_EACH_JOB = {"max_time": 0, "profile": False, "trust": False}
_START_ANEW = "Leave that setting out, or start a new run with --init-from."


def configure(config: str | Path | None = None, **settings: Any) -> Config:
    """Returns all the settings of a new run. Keywords override the `config` file, which overrides its `preset`."""
    return resolve(read_choices(config, settings))


def read_choices(file: str | Path | None, settings: Mapping[str, Any]) -> Choices:
    """Of a run's config.toml, this takes only what its user chose. What those choices implied is worked out anew."""
    from_file, flags = _given(file, settings)
    earlier: Values = {}
    if stored := file and read_stored_config(file):
        run = read_unedited_config(str(file))
        edits = {name: getattr(stored, name) for name in DECISIVE if getattr(stored, name) != getattr(run, name)}
        earlier = {} if is_another_experiment(run, edits | flags) else run.earlier_defaults
        try:
            from_file = own_settings(filled_in(run, from_file | flags), from_file, flags.get("env"))
        except UsageError:
            if not edits.keys() & ENV_SETTINGS:
                raise
            # The run's own env can no longer be made, as after its module was renamed. The edited one stands in.
            run = run.model_copy(update=stored.model_dump(include=set(ENV_SETTINGS)))
            from_file = own_settings(run, from_file, flags.get("env"))
    if flags.get("protocol", "") != from_file.get("protocol", ""):  # As a flag, it overrides the file's rules.
        from_file = {
            name: from_file[name] for name in from_file if name not in protocol_settings(flags.get("protocol", ""))
        }
    if (from_file | flags).get("route"):
        from_file = game_of_route(from_file | flags, _is_trusting(flags)) | from_file
    from_file = promised_limit((from_file | flags).get("env")) | from_file
    return Choices(read_preset((from_file | flags).get("preset", "")), {}, from_file, flags, earlier)


def vet_resumed(stored: Config, folder: Path, file: str | Path | None, settings: Mapping[str, Any]) -> None:
    """Refuses a run that names code which the user has not chosen. Call it before `reconfigure`, which imports that."""
    from_file, flags = _given(file, settings)
    vet(stored, folder, _is_trusting(flags), from_file | flags)


def _given(file: str | Path | None, settings: Mapping[str, Any]) -> tuple[Values, Values]:
    flags = _storable(canonical(settings))
    if file:
        vet_config_file(file, _is_trusting(flags), flags)
    return _storable(read_config_file(file) if file else {}), flags


def _is_trusting(flags: Values) -> bool:
    """Only a flag or keyword gives trust. A file cannot vouch for itself."""
    return validated(RunSettings, {"trust": flags.get("trust", False)}).trust


def resolve(choices: Choices) -> Config:
    given = choices.file | choices.flags
    env = given.get("env", Config.model_fields["env"].default)
    protocol = protocol_settings(given.get("protocol", ""))
    identity = _identity_of(env, protocol | given)
    atari = identity["env_kind"] == "atari"
    preset = preset_for_env(choices.preset, atari=atari)

    # The defaults depend on what the user and the preset ask for, and on the env's spaces.
    wanted = {"algo": "ppo", "bonus": default_bonus(given, atari=atari), "max_episode_steps": 0, "find_images": True}
    wanted |= {"bonus_recipe": not given.get("preset")}
    wanted |= preset | (protocol if atari else {}) | choices.earlier_defaults | choices.parent | given | identity
    names = RunNames.of(wanted["algo"], wanted["bonus"])
    asked = validated(Config, {name: value for name, value in names.marked(wanted).items() if name in SETTING_NAMES})
    if "action_mask" not in wanted:
        asked = with_mask_of_env(asked, env)
    spec = spec_for_defaults(asked, env)

    marked = Choices(*map(names.marked, choices._replace(preset=preset)))
    typed = marked.file | marked.flags
    values = {name: value for layer in layers(asked, spec, marked) for name, value in layer.items()}
    # A setting that the run lacks is a mistake only if the user typed it.
    config = _assemble({name: value for name, value in values.items() if names.has(name) or name in typed} | identity)
    check_combination(config, spec)
    earlier = {name: value for name, value in choices.earlier_defaults.items() if name not in typed}
    return config.model_copy(update={"chosen": _chosen_names(typed, names), "earlier_defaults": earlier})


def reconfigure(stored: Config, config: str | Path | None = None, **settings: Any) -> Config:
    """Returns the settings of a resumed run: its stored ones, with those changes that do not affect its learning."""
    (from_file, flags), names = _given(config, settings), RunNames.of(stored.algo, stored.bonus)
    typed = names.marked(from_file) | names.marked(flags)
    identity = _identity_of(typed["env"], typed) if "env" in typed else {}
    is_from_function = stored.env_kind == identity.get("env_kind") == "factory"
    if is_from_function and stored.earlier_defaults and is_former_name_of(stored.env, typed["env"], identity["env"]):
        identity = {"env": stored.env}
    # These two decide which other settings there are, so they are compared first.
    for name, own in {"algo": stored.algo, "bonus": stored.bonus}.items():
        if typed.get(name, own) != own:
            refuse_changes({name: f"{name} from {own!r} to {typed[name]!r}"}, _START_ANEW)
    before = names.marked(stored.flat())
    resumed = _assemble(before | _RESET_FOR_EACH_JOB | typed | identity)
    refuse_changes(changes(_assemble(before), resumed), _START_ANEW)
    # A run's own config.toml lists every value, which does not make them choices.
    is_whole = config and read_stored_config(config)
    chosen = sorted({*stored.chosen, *_chosen_names(names.marked(flags) if is_whole else typed, names)})
    return resumed.model_copy(update=stored.model_dump(include={*PROVENANCE, *ADDRESSES}) | {"chosen": tuple(chosen)})


def _chosen_names(typed: Values, names: RunNames) -> tuple[str, ...]:
    return tuple(sorted(names.flag(name) for name, value in typed.items() if not _is_implied(name, value)))


def _identity_of(env: Any, given: Values) -> Values:
    """The settings that the user's `env` implies: its id, its kind, and sticky actions if the id promises them."""
    identity = identify(env)
    if "sticky" in identity and not validated(AtariSettings, {"sticky": given.get("sticky", True)}).sticky:
        raise UsageError(f"{env} promises sticky actions, but sticky is off. Use {identity['env']} instead.")
    return identity


def _assemble(values: Values) -> Config:
    """Checks each value, and makes a `Config` of them. The bonus's settings must have their prefix."""
    refuse_withheld({name: value for name, value in values.items() if name.startswith((BONUS_PREFIX, "network_"))})
    config = validated(Config, {name: value for name, value in values.items() if name in SETTING_NAMES})
    names = RunNames.of(config.algo, config.bonus)
    for name, value in values.items():
        if not names.has(name) and not _is_implied(name, value):
            raise UsageError(_why_unknown(name, config, [*names.ours, *names.of_bonus]))
    algo_group = config.algorithm.settings
    of_algo = validated(algo_group, {name: value for name, value in values.items() if name in algo_group.model_fields})
    of_bonus = {name: values[BONUS_PREFIX + name] for name in names.of_bonus if BONUS_PREFIX + name in values}
    tables = {
        "algo_settings": of_algo.model_dump(mode="json", exclude=set(SETTING_NAMES)),
        "bonus_settings": validated(settings_class(config.bonus), of_bonus).model_dump(mode="json"),
    }
    if config.episodic != "none":
        tables["episodic_settings"] = factor_settings(config).model_dump(mode="json")
    if is_plug_in(config.network):
        tables["network_settings"] = network_settings(config).model_dump(mode="json")
    config = config.model_copy(update=tables)
    for name, value in config.flat().items():
        try:
            tomli_w.dumps({name: value}).encode()
        except (TypeError, UnicodeEncodeError):
            raise UsageError(
                f"{name} cannot be {value!r}: a config file holds only text, numbers, lists and tables."
            ) from None
    return config


def _is_implied(name: str, value: Any) -> bool:
    """`canonical` adds this to `envs_per_process`. The user did not type it."""
    return name == "total_envs" and value == 0


def _storable(values: Values) -> Values:
    """The same settings, with paths as text, and with the user's classes and functions by their names."""
    if (kind := values.pop("env_kind", "atari")) not in ("atari", "gymnasium", "factory"):
        raise UsageError(
            f"env_kind {kind!r} is not supported, since it needs ROMs or packages that are not distributed. "
            "Give --env any Gymnasium id instead."
        )
    for name, value in values.items():
        if name == "wrapper":
            values[name] = list(map(wrapper_text, value)) if isinstance(value, list | tuple) else wrapper_text(value)
        elif name in ("bonus", "network") and isinstance(value, type):
            values[name] = reference(value)
        elif isinstance(value, Path):
            values[name] = str(value)
    return values


def _why_unknown(spelling: str, config: Config, known: list[str]) -> str:
    name = spelling.removeprefix(BONUS_PREFIX)
    if owners := [bonus for bonus, built_in in SHIPPED.items() if name in built_in.settings.model_fields]:
        return (
            f"{name} is a setting of the bonus {' or '.join(owners)}, not of {config.bonus}. "
            f"Leave it out, or use --bonus {owners[0]}."
        )
    if name != spelling:
        own = settings_class(config.bonus).model_fields
        return f"the bonus {config.bonus} has no setting {name!r}. {suggest(name, own) if own else 'It has none.'}"
    if owners := algorithms_with(name):
        return (
            f"{name} is a setting of the algo {either(owners)}, not of {config.algo}. "
            f"Leave it out, or use --algo {owners[0]}. {our_name_for(name, known)}"
        ).strip()
    listing = "ppo-db train --help-all lists them."
    hint = our_name_for(name, known) or suggest(name, [*known, *ORIGINAL_SPELLINGS], listing)
    return f"unknown setting {name!r}. {hint}"
