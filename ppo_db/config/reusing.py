"""Tells which values of a stored run its user chose, and which only followed from those choices."""

from typing import Any

from ppo_db.config.bonuses.table import factor_settings, settings_class
from ppo_db.config.defaults import Choices, Values, default_bonus, layers, preset_for_env
from ppo_db.config.environment import as_seen, identify, spec_for_defaults, with_mask_of_env
from ppo_db.config.networks import network_settings
from ppo_db.config.plug_ins import is_plug_in
from ppo_db.config.resuming import as_stored
from ppo_db.config.run_config import BONUS_PREFIX, Config
from ppo_db.config.run_names import RunNames
from ppo_db.config.sources import read_preset


def own_settings(stored: Config, values: Values, env: Any = None) -> Values:
    """Keeps those of a run's `values` that it lists as chosen, or that no default explains, as after an edit by hand.

    `env` is needed only if the run's env came from a Python function.
    """
    names = RunNames.of(stored.algo, stored.bonus)
    implied, values = _implied_settings(stored, names, env), names.marked(values)
    # These two tables are stored with their defaults filled in.
    if stored.episodic != "none":
        usual = factor_settings(stored.model_copy(update={"episodic_settings": {}})).model_dump(mode="json")
        table = stored.episodic_settings  # The user may have rewritten it for another factor.
        values["episodic_settings"] = {name: value for name, value in table.items() if value != usual.get(name)}
    if is_plug_in(stored.network):
        values["network_settings"] = network_settings(stored).model_dump(mode="json", exclude_defaults=True)
    return {
        name: value
        for name, value in values.items()
        if names.flag(name) in stored.chosen or name not in implied or as_stored(value) != as_stored(implied[name])
    }


def inferred_choices(stored: Config) -> list[str]:
    """Names the settings that a run's user must have given, for a run that has no record of them."""
    return list(map(RunNames.of(stored.algo, stored.bonus).flag, own_settings(stored, stored.flat())))


def is_another_experiment(stored: Config, flags: Values) -> bool:
    """Whether the flags replace one of the run's main choices, so that its earlier defaults no longer apply."""
    if isinstance(flags.get("env"), str) and identify(flags["env"])["env"] != stored.env:
        return True
    own = stored.model_dump(include={"preset", "algo", "bonus", "episodic", "demos"})
    return any(flags.get(name, value) != value for name, value in own.items())


def _implied_settings(stored: Config, names: RunNames, env: Any) -> Values:
    """The value that each setting would have if the user had left it out. The bonus's settings have their prefix."""
    is_from_function = stored.env_kind == "factory"
    env = env if is_from_function and env else stored.env
    played = stored.model_copy(update=identify(env))
    run = stored if is_from_function else played
    atari = run.env_kind == "atari"
    spec = spec_for_defaults(played.model_copy(update={"find_images": True}), env)
    preset = names.marked(preset_for_env(read_preset(run.preset), atari=atari))

    of_bonus = {BONUS_PREFIX + name: field for name, field in settings_class(run.bonus).model_fields.items()}
    fields = Config.model_fields | run.algorithm.settings.model_fields | of_bonus
    implied = {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
    for layer in layers(run, as_seen(run, spec), Choices(preset, {}, {}, {}, {})):
        implied |= layer
    # The layers take these three as given.
    implied["bonus"] = preset.get("bonus", default_bonus(dict(run), atari=atari))
    implied["find_images"] = bool(spec.observation.pictures)
    implied["action_mask"] = with_mask_of_env(played.model_copy(update={"action_mask": "none"}), env).action_mask
    return implied | names.marked(run.earlier_defaults)
