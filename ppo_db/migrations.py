"""Turns what earlier releases stored into today's format. No other module knows that there were other releases.

Every reader passes what it has read through a function here. Nothing here writes a file.

| Format | Written by | Notes |
|---|---|---|
| 1 | 0.1.0 at commit ee4b693, "the first release" below | One flat table of settings. Only on-policy learners |
| 1 | 0.1.0 at commit 4af9465 | More keys. Settings and columns that a plug-in might share began with `ppo-db.` |
| 2 | 0.2.0 | Tables for the algorithm's and the bonus's settings, and a list of those that the user chose |

The names below describe format 1, so they never change, and this module imports no table of today's.
"""

import contextlib
import csv
import json
import re
import tomllib
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppo_db.errors import UsageError

FORMAT = 2
"""The version of everything that ppo-db stores."""

ConfigReader = Callable[[], Mapping[str, Any]]
"""Reads a run's config.toml as it stands."""

_PREFIX = "ppo-db."
_DELETED_SETTINGS = ("fuse_layers", "hide_unweighted_reward")
_FIRST_SETTINGS = """
    preset seed num_timesteps max_episodes max_time checkpoint_every save_period save_freq eval_every eval_episodes
    timeout comments env env_kind env_kwargs max_episode_steps sticky pixel_noise box_noise noop_max resize
    stack_padding fire_at_reset end_on_life_loss envs_per_process total_envs nsteps_per_seg nsegs_per_env nlumps
    workers network recurrent input_scaling scaling_steps init_from bonus int_coeff ext_coeff game_reward norm_rew
    reset_filter use_news bootstrap_timeouts gamma gae_lambda two_streams ext_gamma norm_ext_rew algo lr adam_epsilon
    nepochs nminibatches shuffle norm_adv adv_scope clip_range ent_coeff vf_coeff max_grad_norm anneal_steps target_kl
    max_kl cg_iterations cg_damping precision deterministic tf32 xla slice_size eager profile exp_name dyn_from_pixels
    layernorm
"""
"""The first release's settings. In a run with a plug-in, every other name without the prefix was the plug-in's."""
ALWAYS_STORED = frozenset(_FIRST_SETTINGS.split()) - {"workers", "ext_gamma"}
"""In every format, config.toml has each of these that its algorithm takes."""
_LATER_SETTINGS = """
    wrapper full_action_space hidden activation network_settings find_images scale_actions demos device skip_repeats
    fuse_layers callback track trust
"""
"""4af9465 stored these for every run, and the first release for none."""
_BONUS_SETTINGS = """
    aug cb_beta cb_game_rewards count_capacity count_key count_width db_grad_clip energy_margin ensemble_size
    episodic_memory exact_targets first_visit forward_weight gail_reward gradient_penalty inverse_weight key_width
    largest_multiplier lifelong_memory lifelong_power lifelong_radius loss_kl_weight loss_l2_weight loss_nce_weight
    margin_per_distance momentum_tau neighbours no_momentum normalize_features novelty_discount project_mean
    reference_steps reward_hidden reward_inputs ridge sinkhorn_epsilon sinkhorn_iterations sinkhorn_reward
    update_proportion warmup_steps
"""
"""The settings of the built-in bonuses."""
_AS_IN_THE_FIRST_RELEASE = {
    **{"find_images": False, "scale_actions": False, "true_final_observations": False, "standardise_bonus": False},
    **{"scale_momentum": 1.0, "reward_bound": 0.0, "coverage_key": "", "info_keys": ""},
}
"""Values of later settings that describe what the first release did. Today's defaults may differ."""
_FORMER_QUICK = {"network": "cnn", "bonus_network": "usual", "lr": 4e-4, "precision": "auto", "slice_size": 0}
_Q_LEARNING_WITH_REPLAY = ("dqn", "double-dqn", "al", "pal", "c51")
_STREAM_COLUMNS = re.compile(r"(ev|(adv|vpred)(mean|std))_(bonus|game)")
_FUNCTION_NAME = re.compile(r"<lambda>|[a-z_]\w*")


def check_format(version: int, path: str | Path) -> None:
    if version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, from a newer ppo-db. This one reads up to format {FORMAT}: upgrade it."
        )


def migrate_settings(values: Mapping[str, Any], path: str | Path) -> dict[str, Any]:
    """The settings of a run or of a config file, in today's layout and without the key `format`."""
    if type(values.get("format")) is int and ("chosen" in values or "bonus_settings" in values):
        check_format(values["format"], path)
        return {name: value for name, value in values.items() if name != "format"}
    if not values.keys() >= {"env_kind", "tf32", "exp_name", "layernorm"}:  # Nobody types these, so a user wrote it.
        return migrate_typed(values)
    of_bonus = {name: value for name, value in values.items() if _is_of_bonus(name, values)}
    ours = migrate_typed({name: value for name, value in values.items() if name not in of_bonus})
    if ours.get("sticky"):  # Such a run played no no-ops, whatever number it stored.
        ours["noop_max"] = 0
    if ours.get("bonus") in ("db", "db-episodic"):  # Without this, tables would keep the run apart from later seeds.
        of_bonus["newest_frame"] = False
    defaults = _changed_defaults(ours)
    if ours.get("demos"):  # The run goes on with the dataset that it began with, whatever today's checks say.
        ours["check_demos"] = defaults["check_demos"] = False
    if ours.get("algo") in _Q_LEARNING_WITH_REPLAY:
        ours["lr_cycle"] = defaults["lr_cycle"] = 0
    if ours.get("algo") == "bail":
        ours["keep_good_episodes"] = defaults["keep_good_episodes"] = False
    if _is_from_first_release(values):
        later = _AS_IN_THE_FIRST_RELEASE | {"skip_repeats": ours["env_kind"] == "atari"}
        ours, defaults = later | ours, defaults | later | {"nlumps": 1}
    stored = ours | {"bonus." + name: value for name, value in of_bonus.items()}
    in_force = {name: value for name, value in defaults.items() if stored.get(name, value) == value}
    # Format 1 does not list what the user chose. Those are the values that no default, earlier or present, explains.
    return ours | {"chosen": [], "earlier_defaults": in_force, "bonus_settings": of_bonus}


def settings_of_model_beside(path: str | Path) -> dict[str, Any]:
    """A config.toml of format 1 has no `defaults_for`, so only its run's model shows what has been edited in it."""
    unreadable = contextlib.suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile)
    with unreadable, np.load(Path(path).with_name("model.npz"), allow_pickle=False) as arrays:
        return json.loads(arrays["manifest"].tobytes())["content"]["config"]
    return {}


def _changed_defaults(run: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that a run of format 1 had, where today's are different."""
    preset, algo, bonus, is_off_policy = run.get("preset"), run.get("algo"), run.get("bonus"), "bonus_every" in run
    replays_q_on_vectors = algo in _Q_LEARNING_WITH_REPLAY and run.get("network") != "nature"
    has_bonus_on_atari = run["env_kind"] == "atari" and bonus != "none"
    layers: list[tuple[Any, dict[str, Any]]] = [
        (True, {"pad_images": False, "action_mask": "none"}),
        (preset, {"bonus_recipe": True}),
        (preset == "quick" and run["env_kind"] == "atari", _FORMER_QUICK),
        (str(run.get("env")).startswith(("Pitfall", "PrivateEye", "Venture", "Hero")), {"coverage_key": ""}),
        (has_bonus_on_atari and (is_off_policy or preset in ("minigrid", "random")), {"ext_coeff": 0.0}),
        (bonus == "cb" and preset != "cb", {"bonus.cb_game_rewards": False}),
        (replays_q_on_vectors, {"n_step": 1, "replay_size": 100_000, "replay_ratio": 0.25 if algo == "c51" else 0.5}),
        (algo == "hierarchical-ppo", {"control_cost": 0.0}),
    ]
    return {name: value for applies, values in layers if applies for name, value in values.items()}


def migrate_typed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A config file or a study that a user wrote. If it has `ppo-db.NAME`, a plain NAME anywhere was a plug-in's."""
    tables = [values, *_tables_within(values)]
    shared = {name.removeprefix(_PREFIX) for table in tables for name in _undotted(table) if name.startswith(_PREFIX)}

    def renamed(table: Mapping[str, Any]) -> dict[str, Any]:
        result = {}
        for name, value in _undotted(table).items():
            if name.removeprefix(_PREFIX).replace("-", "_") not in _DELETED_SETTINGS:
                new_name = "bonus." + name if name in shared else name.removeprefix(_PREFIX)
                result[new_name] = renamed(value) if _holds_settings(name, value) else value
        return result

    return renamed(values)


def _holds_settings(name: str, value: Any) -> bool:
    """Whether a value is a table of a study, and not one setting whose value is a table."""
    return isinstance(value, Mapping) and not name.replace("-", "_").endswith(("_kwargs", "_settings"))


def _tables_within(table: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    for name, value in _undotted(table).items():
        if _holds_settings(name, value):
            yield value
            yield from _tables_within(value)


def _undotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted `ppo-db.NAME` as a table."""
    if not isinstance(table.get("ppo-db"), Mapping):
        return dict(table)
    prefixed = {_PREFIX + name: value for name, value in table["ppo-db"].items()}
    return {name: value for name, value in table.items() if name != "ppo-db"} | prefixed


def _is_from_first_release(values: Mapping[str, Any]) -> bool:
    """Goes by the majority of the later settings, since a user may have added or removed a few lines."""
    present = [name in values or _PREFIX + name in values for name in _LATER_SETTINGS.split()]
    return sum(present) < len(present) / 2


def _is_of_bonus(name: str, values: Mapping[str, Any]) -> bool:
    if ":" not in str(values.get("bonus")):
        return name in _BONUS_SETTINGS.split()
    is_stored_form = _is_from_first_release(values) or _PREFIX + "trust" in values
    return is_stored_form and name not in _FIRST_SETTINGS.split() and not name.startswith(_PREFIX)


def migrate_about(about: Mapping[str, Any], read_config: ConfigReader) -> dict[str, Any]:
    """The content of run.json. It gains `caveats`: what a reader of the run's results must know, by a short mark."""
    if about["format"] == FORMAT and "caveats" not in about:
        return dict(about)
    values, caveats = read_config(), dict(about.get("caveats", {}))
    caveats.pop("unnamed env", None)  # The user may have named the env since.
    if values.get("env_kind") == "factory" and _FUNCTION_NAME.fullmatch(str(values.get("env"))):
        caveats["unnamed env"] = (
            f"Its env is known only by its function, {values['env']}, so runs of that name may be of different envs. "
            "Write each env's name as env in its config.toml."
        )
    hid_reward = values.get(_PREFIX + "hide_unweighted_reward", values.get("hide_unweighted_reward"))
    looks_reward_free = (
        values.get("two_streams") and not values.get("ext_coeff") and values.get("game_reward") != "zero"
    )
    if about["format"] == 1 and looks_reward_free and not hid_reward:
        caveats["not reward-free"] = "While ppo-db 0.1.0 trained it, its critic learned game rewards."
    if about["format"] == 1 and values.get("bonus") == "cb" and not values.get("cb_game_rewards"):
        caveats["cb without game rewards"] = "Its cb had nothing to predict, so it was not its authors' bonus."
    return {**about, "format": FORMAT, "caveats": caveats}


def is_former_name_of(stored_name: str, factory: Any, name: str) -> bool:
    """Whether a run of format 1 knows the env that is called `name` today by another name.

    The first release named it after its function. 4af9465 left out the arguments of classes that are not registered,
    and the checksum of what a function holds. It kept the seed of a `functools.partial`.
    """

    def is_same(then: str, now: str) -> bool:
        (kind, *arguments), (kind_now, *arguments_now) = (re.split(r"[()]|, ", text + ")") for text in (then, now))
        return then == now or (kind == kind_now and "-v" not in kind and set(arguments) <= set(arguments_now))

    without_seeds = re.sub(r"(partial\(.*?), seed=[^,)]*", r"\1", stored_name)
    layers = without_seeds.split("+"), re.sub(r"(?<!=)~[\da-f]{8}", "", name).split("+")
    is_shorter = len(layers[0]) == len(layers[1]) and all(map(is_same, *layers))
    return is_shorter or stored_name == getattr(factory, "__name__", type(factory).__name__)


def migrate_columns(header: Sequence[str], version: int, read_config: ConfigReader) -> list[str]:
    """Today's name for each column of progress.csv. In format 1, a plug-in or a callback kept a name that we use."""
    if version == FORMAT:
        return list(header)
    stored_settings = read_config()
    settings = migrate_settings(stored_settings, "config.toml")
    has_plug_in = ":" in str(settings.get("bonus"))
    info_keys = [key for key in str(settings.get("info_keys", "")).split(",") if key]
    has_stream_columns = settings.get("two_streams") and not _is_from_first_release(stored_settings)
    is_logged_by_us = {
        "coverage": settings.get("coverage_key"),
        "bonus_expert": settings.get("demos"),
        "average_reward": "average_reward" in settings,
        "subgoals_reached": "subgoal_steps" in settings,
        "replay_steps": "bonus_every" in settings,
        "epsilon": "final_epsilon" in settings,
        **{name: has_stream_columns for name in header if _STREAM_COLUMNS.fullmatch(name)},
    }

    def is_someone_elses(name: str) -> bool:
        if name.startswith("info_") and has_plug_in:  # Otherwise it may be a key that a resume dropped.
            is_logged_by_us[name] = any(re.fullmatch(rf"info_{re.escape(key)}(_\d+)?", name) for key in info_keys)
        return _PREFIX + name in header or not is_logged_by_us.get(name, True)

    owner = "bonus." if has_plug_in else "callback."
    return [
        owner + name if is_someone_elses(name) and owner + name not in header else name.removeprefix(_PREFIX)
        for name in header
    ]


def migrate_archive(content: dict[str, Any], version: int, path: Path) -> dict[str, Any]:
    """The content of a model, a checkpoint or any other npz file. It is changed in place."""
    check_format(version, path)
    if version == FORMAT:
        return content
    if "optimizer" in content:
        _migrate_checkpoint(content, path)
        content["files"] = sorted({name for of_rank in content["files"] for name in of_rank})
        content["optimizer"]["episodes"]["visits"]["periods"] = _no_periods()
        for rank in content["ranks"]:
            for env in rank.get("rollout", {}).get("envs", []):
                _migrate_game(env["env"], env["score"])
    if content.keys() >= {"key", "values", "counts"}:  # It is visits.npz.
        content["periods"] = _no_periods()
    if "game_rewards" in content:  # It is a saved rollout.
        content["drilling"] = []
    if "weights" in content:
        content.setdefault("memories", {})
        _migrate_spec(content["spec"])
        if path.name == "best.npz":
            content["score"] = _score_beside(path.parent, content["steps"])
    if "config" in content:
        content["config"] = migrate_settings(content["config"], path)
    return content


def _no_periods() -> dict[str, Any]:
    """Format 1 counted only the visits of the whole run."""
    return {"spans": [], "places": np.zeros(0, np.int32), "sums": np.zeros((0, 4))}


def _migrate_game(state: dict[str, Any], score: float) -> None:
    """Completes the state of an Atari game, or those within a wrapped game's. No tape was made of the game so far."""
    if "emulator" in state:
        rooms = np.zeros(0, np.int32) if state["rooms"] is None else state["rooms"]
        state |= {"score": score, "is_dying": False, "tape": None, "rooms": rooms}
    for key in ("origin", "witness"):
        if state.get(key):
            _migrate_game(state[key], 0.0)


def _migrate_spec(spec: dict[str, Any]) -> None:
    spec["observation"] = {"pictures": [], "parts": []} | spec["observation"]
    spec["action"] = {"part": None} | spec["action"]


def _migrate_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    """Adds the state that the first release did not have. Its checkpoints are those without settings."""
    if "config" in checkpoint:
        return
    checkpoint["config"] = _settings_beside(path.parent.parent)
    checkpoint["files"] = []
    checkpoint["optimizer"]["episodes"]["visits"] = {"values": np.zeros((0, 0)), "counts": np.zeros(0, np.int64)}
    for rank in checkpoint["ranks"]:
        rank["memories"] = {}
        rank["rewards"][0]["bonus_moments"] = [np.array(0.0), np.array(1.0), 1e-4]  # Nothing has been seen.
        for env in rank["rollout"]["envs"]:
            if "checksum" in env["env"]:
                env["env"] |= {"reward_checksum": None, "origin": None, "witness": None}


def _score_beside(run: Path, steps: int) -> float | None:
    """The score in a run's eval.csv after this many steps. A best model of format 1 does not hold its own."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, csv.Error):
        for row in csv.DictReader((run / "eval.csv").read_text("utf-8-sig").splitlines()):
            if float(row["tcount"]) == steps:
                return float(row["score"])
    return None


def _settings_beside(run: Path) -> dict[str, Any]:
    """The settings in a run's model, which nobody edits, or else those in its config.toml."""
    if settings := settings_of_model_beside(run / "config.toml"):
        return settings
    with contextlib.suppress(OSError, ValueError):
        return tomllib.loads((run / "config.toml").read_text("utf-8-sig"))
    return {}
