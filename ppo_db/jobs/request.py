"""Checks the arguments of `train`, before anything slow starts and before any file is written."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from ppo_db.compute.launcher import count_ranks
from ppo_db.compute.machine import Placement, memory_limit
from ppo_db.config.addresses import Address
from ppo_db.config.aids import aids_of
from ppo_db.config.environment import env_factory, env_spec, plays_bare_games
from ppo_db.config.fields import validated
from ppo_db.config.plug_ins import load
from ppo_db.config.resolve import read_choices, reconfigure, resolve, vet_resumed
from ppo_db.config.run_config import Config
from ppo_db.config.schema import PolicySettings
from ppo_db.config.sizes import check_sizes
from ppo_db.datasets.checking import compare_with_env, require_same_episodes
from ppo_db.datasets.reading import read_demonstrations
from ppo_db.errors import UsageError
from ppo_db.jobs.callbacks import Callback
from ppo_db.jobs.limits import check_limits, check_memory
from ppo_db.jobs.notices import notices
from ppo_db.jobs.probing import probe_env
from ppo_db.learners.common.fine_tuning import inherited_settings, read_parent
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.found_routes import check_route, with_steps_of_route
from ppo_db.storage.model import SavedModel
from ppo_db.storage.start_states import StartState, find_start
from ppo_db.storage.trackers import require_tracker
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.probe import running_normalisers
from ppo_db_envs.spec import EnvSpec


class Request(NamedTuple):
    config: Config
    spec: EnvSpec
    factory: EnvFactory
    warnings: list[str]
    callbacks: list[Callback]
    demos_fingerprint: str
    demos_summary: str
    route_summary: str
    start: StartState | None


def checked_request(resumed: RunFolder | None, file: str | Path | None, settings: dict[str, Any]) -> Request:
    settings, callbacks = _without_functions(settings)
    config = resolved_config(resumed, file, settings)
    factory = env_factory(config, given=settings.get("env"))
    spec = env_spec(config, factory)

    warnings = [] if plays_bare_games(config) else _check_normalisers(factory, resumes=resumed is not None)
    require_tracker(config.track)
    if config.callback:
        callbacks.append(_named_callback(config.callback))
    ranks = count_ranks()
    check_limits(config, spec, ranks)
    check_sizes(config, ranks)
    # Even probing the env may need too much memory. `train` checks again, once it knows how many ranks share the node.
    check_memory(config, spec, config.envs_per_rank(ranks), 0, Placement(1))
    if config.init_from and not resumed:
        read_parent(config, spec)
    demos = read_demonstrations(config, spec, memory_limit()) if config.demos else None
    fingerprint, summary = (demos.fingerprint, demos.summary()) if demos else ("", "")
    if fingerprint and resumed:
        require_same_episodes(resumed, config.demos, fingerprint)
    warnings += compare_with_env(config, factory) if demos else []
    warnings += probe_env(config, factory, math.prod(spec.observation.shape), resumes=resumed is not None)
    # A resumed run holds its route, so the run that found it may be gone.
    choices = read_choices(file, settings | ({"route": ""} if resumed and config.route else {}))
    warnings += notices(config, spec, factory, choices, file)
    start = None
    if config.start_from:
        start = StartState.read(resumed) if resumed else find_start(config, config.start_from)
    route_summary = check_route(config, factory, spec) if config.route and not resumed else ""
    return Request(config, spec, factory, warnings, callbacks, fingerprint, summary, route_summary, start)


def resolved_config(resumed: RunFolder | None, file: str | Path | None, settings: dict[str, Any]) -> Config:
    if resumed:
        stored = resumed.read_config()
        vet_resumed(stored, resumed.path, file, settings)
        return reconfigure(stored, file, **settings)
    choices = read_choices(file, settings)
    parent = validated(PolicySettings, {"init_from": (choices.file | choices.flags).get("init_from", "")}).init_from
    config = with_steps_of_route(resolve(choices._replace(parent=inherited_settings(parent) if parent else {})))
    sources = [SavedModel.read(parent).config] if parent else []
    sources += [RunFolder(Address.of(config.route).run).read_config()] if config.route else []
    return config.model_copy(update={"inherited_aids": tuple(sorted(set().union(*map(aids_of, sources))))})


def _check_normalisers(factory: EnvFactory, resumes: bool) -> list[str]:
    """Refuses a new run whose wrappers keep running statistics. A stored run goes on, with the returned warnings."""
    problems = [
        f"{name} keeps statistics that are not saved, so they start afresh in evaluations, videos and resumes, "
        "and scores are wrong. Leave it out of a new run: --input_scaling running and --norm_rew do the same, "
        "and their statistics are saved."
        for name in running_normalisers(factory)
    ]
    if problems and not resumes:
        raise UsageError(problems[0])
    return problems


def _without_functions(settings: dict[str, Any]) -> tuple[dict[str, Any], list[Callback]]:
    """Splits off the callbacks that were given as functions. They cannot be stored, so they serve this job alone."""
    given = settings.get("callback", "")
    if not isinstance(given, list | tuple):
        given = [] if given is None else [given]
    functions = list(given)
    if not all(map(callable, functions)):
        return settings, []
    return {name: value for name, value in settings.items() if name != "callback"}, functions


def _named_callback(name: str) -> Callback:
    callback = load("callback", name, needs_tensorflow=False) if ":" in name else None
    if not callable(callback) or isinstance(callback, type):
        raise UsageError(f"callback cannot be {name!r}: it should be module:function, and take one update.")
    return callback
