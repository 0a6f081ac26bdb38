"""Turns a study into tasks. A task is one run, with its folder, its arguments for `ppo-db train` and its progress."""

import dataclasses
import fcntl
import json
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium

from ppo_db.analysis.reading.goals import Goal
from ppo_db.analysis.reading.logged_run import with_cells, with_factor, with_learner
from ppo_db.analysis.reading.plan import Planned, extend_plan
from ppo_db.analysis.text import compact, counted, number, printable
from ppo_db.config.bonuses.learned import reads_actions
from ppo_db.config.defaults import has_recipe
from ppo_db.config.environment import env_factory, env_spec
from ppo_db.config.resolve import configure, reconfigure, vet_resumed
from ppo_db.config.resuming import changes, refuse_changes
from ppo_db.config.reusing import inferred_choices
from ppo_db.config.run_config import BONUS_PREFIX, Config
from ppo_db.config.sizes import check_sizes
from ppo_db.config.variants import variant_name
from ppo_db.datasets.checking import compare_with_env, fingerprint_of, require_same_episodes
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.found_routes import check_route, with_steps_of_route
from ppo_db.storage.start_states import find_start
from ppo_db.studies.axes import Point, folder_suffix, method_name
from ppo_db.studies.disk import study_bytes
from ppo_db.studies.grid import Place, Study
from ppo_db_envs.atari.env import FRAME_SKIP

_LONGEST_NAME = 100
_ADVICE_ON_SPEED = " ppo-db benchmark measures this machine's speed."
_ASSUMED_STEPS_PER_SECOND = 1000


@dataclasses.dataclass(frozen=True)
class Task:
    planned: Planned
    folder: RunFolder
    config: Config
    flags: list[str]
    goal: Goal | None

    def train_arguments(self) -> list[str]:
        return [f"--out={self.folder.path}", "--resume", *self.flags]

    def is_finished(self) -> bool:
        """A run that once finished counts as unfinished if the study now asks for more steps or episodes."""
        if not self.folder.holds_run() or self.folder.read_status().get("state") != "finished":
            return False
        stored, asked = self.folder.read_config(), self.config
        more_episodes = stored.max_episodes and not 0 < asked.max_episodes <= stored.max_episodes
        return asked.num_timesteps <= stored.num_timesteps and not more_episodes

    def is_training(self) -> bool:
        """Whether a job, on this host or another, is training the run now."""
        if self.folder.live_host():
            return True
        try:
            with self.folder.lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def most_steps(self) -> int:
        """Returns an upper bound, since a limit on episodes may end the run sooner."""
        config, registered = self.config, gymnasium.registry.get(self.config.env)
        longest_episode = config.max_episode_steps or (registered and registered.max_episode_steps) or 0
        return min(config.num_timesteps, config.max_episodes * longest_episode or config.num_timesteps)

    def steps_left(self) -> int:
        return 0 if self.is_finished() else max(0, self.most_steps() - self.folder.read_status().get("steps", 0))


def plan_tasks(study: Study, out: Path) -> list[Task]:
    """Returns the study's tasks. It checks every run's settings, so that a mistake shows now and not days later."""
    if RunFolder(out).holds_run() or (os.path.lexists(out) and not out.is_dir()):
        raise UsageError(f"{out} is a file or a single run, not a study's folder. Choose another --out.")
    tasks: dict[str, Task] = {}
    fingerprints: dict[Hashable, str] = {}
    checked_starts: set[tuple[str, str]] = set()
    places: list[Place] = []
    for place in study.grid():
        game, _, entry, seed, point = place
        variant = variant_name(study.settings_of(place))  # A protocol may add sticky actions.
        name = f"{_folder_name(game)}/{variant}/{_folder_name(entry)}{folder_suffix(point)}-{seed}"
        method = method_name(entry, point)
        if other := tasks.get(name.casefold()):
            if place._replace(variant=variant) in places:
                raise UsageError(
                    f"two variants of {game} are both {variant}, since its protocol has sticky actions, as a search's "
                    'has by default. Remove one of them, or set protocol = "db".'
                )
            one, another = (method, other.planned.method) if game == other.planned.game else (game, other.planned.game)
            raise UsageError(f"{one!r} and {another!r} would share the folder {name}. Rename one.")
        places.append(place._replace(variant=variant))
        folder = RunFolder(out / name)
        try:
            given = {key: _flag_value(value) for key, value in study.settings_of(place).items()}
            settings, config = _without_recipe(given, folder)
            config = _checked_config(config, settings, folder)
            if config.demos:
                _check_demos(config, folder, fingerprints)
            if config.start_from and not folder.holds_run() and (config.env, config.start_from) not in checked_starts:
                find_start(config, config.start_from)
                checked_starts.add((config.env, config.start_from))
            if config.route and not folder.holds_run():
                config = with_steps_of_route(config)
                check_route(config, env_factory(config), env_spec(config))
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from error
        flags = [f"--{key}={value}" for key, value in settings.items()]
        planned = Planned(name, game, variant, _method(entry, point, config), seed, config.algorithm.searches)
        tasks[name.casefold()] = Task(planned, folder, config, flags, study.games[game].goal)
    return list(tasks.values())


def _method(entry: str, point: Point, config: Config) -> str:
    """Returns the name that reports give the run. It shows the algo once, as in `dqn+rnd` or `rnd, algo=a2c`."""
    of_bonus = entry if "episodic" in point else with_factor(entry, config.flat())
    name = with_learner(of_bonus, config)
    shown = {axis: point[axis] for axis in point if axis != "algo" or name == of_bonus}
    return method_name(name if "cells" in point else with_cells(name, config), shown)


def record_plan(tasks: Sequence[Task], out: Path) -> None:
    """Adds the tasks to study.json, from which `stats` and `report` learn which runs are missing."""
    out.mkdir(parents=True, exist_ok=True)
    extend_plan(out, (task.planned for task in tasks), {task.planned.game: task.goal for task in tasks})


def describe_tasks(tasks: Sequence[Task]) -> Iterator[str]:
    """Yields the lines that --dry-run prints."""
    left = [task.steps_left() for task in tasks]
    actions = ["skip" if task.is_finished() else "resume" if task.folder.holds_run() else "start" for task in tasks]
    width = max(len(task.planned.folder) for task in tasks)
    for task, action, steps in zip(tasks, actions, left, strict=True):
        bound = " at most" if steps and task.config.max_episodes else ""
        yield printable(f"{task.planned.folder:<{width}}  {action:<6}  {steps:>13,} steps{bound}")
    yield (
        f"{counted(len(tasks), 'run')}: {actions.count('start'):,} to start, {actions.count('resume'):,} to resume, "
        f"{actions.count('skip'):,} finished."
    )
    disk = study_bytes((task.config, task.most_steps()) for task in tasks)
    yield f"Disk: the finished runs take roughly {number(disk / 1e9)} GB."
    frames = sum(n * FRAME_SKIP if task.config.env_kind == "atari" else n for task, n in zip(tasks, left, strict=True))
    yield (
        f"Cost: {compact(sum(left))} steps ({compact(frames)} frames), which is "
        f"{number(sum(left) / _ASSUMED_STEPS_PER_SECOND / 3600)} hours at {_ASSUMED_STEPS_PER_SECOND:,} steps/s."
        + ("" if all(task.config.algorithm.searches for task in tasks) else _ADVICE_ON_SPEED)
    )


def _without_recipe(settings: dict[str, Any], folder: RunFolder) -> tuple[dict[str, Any], Config]:
    """Keeps a run's bonus from changing its learner, unless the study asks for that or the run began that way."""
    config = configure(**settings)
    if "bonus_recipe" in settings or not (config.bonus_recipe and has_recipe(config)):
        return settings, config
    if folder.holds_run() and "bonus_recipe" not in folder.read_config().chosen:
        return settings, config
    settings = settings | {"bonus_recipe": "false"}
    return settings, configure(**settings)


def _checked_config(config: Config, settings: dict[str, Any], folder: RunFolder) -> Config:
    """Returns the config that the run will train with. A run that has begun keeps the defaults that it began with."""
    check_sizes(config, ranks=1)
    for name in config.bonus_settings.keys() & settings.keys():
        # Nobody reads a sweep's warnings, so a name that may mean two things is refused.
        is_shared, has_prefixed = BONUS_PREFIX + name in config.flat(), BONUS_PREFIX + name in settings
        if is_shared and not has_prefixed:
            raise UsageError(
                f'both ppo-db and the bonus have a setting {name}. Write "{BONUS_PREFIX}{name}" for the bonus\'s. '
                f"If you mean ppo-db's, keep {name} and give the bonus's too."
            )
        if has_prefixed and not is_shared:
            raise UsageError(f"{name} and {BONUS_PREFIX}{name} are the same setting here. Use one spelling throughout.")
    if not folder.holds_run():
        return config
    stored = folder.read_config()
    found, fix = changes(stored, config), "Restore the study's settings, or choose another --out."
    # These come first, since working out a stored run's choices opens its env and imports its plug-ins.
    asked = {*config.chosen, *stored.chosen, "env_kwargs", "wrapper", "network", "bonus"}
    refuse_changes({name: change for name, change in found.items() if name in asked}, fix)
    vet_resumed(stored, folder.path, None, settings)
    if found and not stored.chosen:
        refuse_changes({name: found[name] for name in inferred_choices(stored) if name in found}, fix)
    return reconfigure(stored, **settings)


def _check_demos(config: Config, folder: RunFolder, fingerprints: dict[Hashable, str]) -> None:
    """Checks that the run can learn from its dataset. `fingerprints` is a cache, so that each is read only once."""
    spec = env_spec(config)
    key = (
        config.demos,
        config.check_demos,
        config.env,
        spec,
        reads_actions(config),
        config.algorithm.needs_stored_rewards,
    )
    if key not in fingerprints:
        fingerprints[key] = fingerprint_of(config, spec)
        compare_with_env(config, env_factory(config))
    if folder.holds_run():
        require_same_episodes(folder, config.demos, fingerprints[key])


def _flag_value(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    if "\0" in text:
        raise UsageError(f"{text!r} holds a NUL character, which no command can take. Remove it.")
    return text


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip(".")[:_LONGEST_NAME] or "_"
