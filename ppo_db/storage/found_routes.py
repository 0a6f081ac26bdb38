"""Finds the route that `--route` names, and plays it again to get the states and observations along it."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ppo_db.config.addresses import Address
from ppo_db.config.environment import atari_options
from ppo_db.config.protocols import LONG_LIMIT
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.kept_episodes import BEST, find_episode
from ppo_db.storage.route import StoredRoute, has_route_file
from ppo_db.storage.start_states import replay_checked, require_same_game, why_unfaithful
from ppo_db.storage.tables import Table
from ppo_db_envs.adapter import ArrayEnv, EnvFactory, open_env
from ppo_db_envs.atari.replaying import TapePlayer
from ppo_db_envs.atari.tapes import Tape
from ppo_db_envs.packing import compressed
from ppo_db_envs.restoring import why_not_restorable
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.vector.drills import lives_of
from ppo_db_rollouts.curriculum import SLACK, Course
from ppo_db_rollouts.successes import Stretch


class FoundRoute(NamedTuple):
    address: str  # With the episode's number, since `best` may soon be another
    earlier_steps: int  # All the steps that its run had taken
    steps: int  # How many of its steps may be used
    record: Tape | StoredRoute

    def get_state(self) -> dict[str, Any]:
        return self._asdict() | {"record": self.record._asdict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        kind = StoredRoute if "moves" in state["record"] else Tape
        return cls(**state)._replace(record=kind(**state["record"]))


def find_route(config: Config) -> FoundRoute:
    run, name, step = Address.of(config.route)
    folder = RunFolder(run)
    earlier_steps = _steps_taken(folder)
    record: Tape | StoredRoute
    if has_route_file(folder):
        if name not in (None, BEST):
            raise UsageError(f"outside Atari, a search keeps only its best route. Give --route {run}.")
        address, record = run, StoredRoute.read(folder)
    else:
        episode = find_episode(run, name or BEST)
        address, record = f"{run.rstrip('/')}:{episode.number}", episode.tape
        earlier_steps = max(earlier_steps, episode.ended_at)
    if step is not None and step > len(record.actions):
        raise UsageError(f"step {step:,} is past the end of {address}. Give at most {len(record.actions):,}.")
    return FoundRoute(address, earlier_steps, len(record.actions) if step is None else step, record)


def with_steps_of_route(config: Config) -> Config:
    """Adds the steps that found the route to the default `num_timesteps`, and lets the learning rate fall until then.

    While that rate is high, each update breaks some move that the next ones mend, so no single model plays well.
    """
    if not config.route:
        return config
    route, given = find_route(config), {*config.chosen, *config.earlier_defaults}
    # Searches overshoot their budget by a few steps. Those must not give each seed's policy another length.
    budget = RunFolder(Address.of(config.route).run).read_config().num_timesteps
    total = config.num_timesteps + (0 if "num_timesteps" in given else min(route.earlier_steps, budget))
    needed = {"num_timesteps": total, "anneal_steps": total}
    if isinstance(route.record, Tape) and SLACK * route.steps > config.max_episode_steps and not config.protocol:
        needed["max_episode_steps"] = LONG_LIMIT
    return config.model_copy(update={name: value for name, value in needed.items() if name not in config.chosen})


def check_route(config: Config, factory: EnvFactory, spec: EnvSpec) -> str:
    """Refuses a route that a new run could not learn from, and otherwise describes it."""
    route = find_route(config)
    if isinstance(route.record, Tape):
        _check_tape(config, route.record, route.address)
    if cause := why_not_restorable(factory, 0, 0):
        raise UsageError(f"--route must restore the states of {config.env}, but {cause}.")
    rewards = course_of(route, config, factory, spec).rewards
    if config.num_timesteps <= route.earlier_steps:
        raise UsageError(
            f"num_timesteps counts the {route.earlier_steps:,} steps that found the route, so {config.num_timesteps:,} "
            f"leaves none for training. To train for that many, give {config.num_timesteps + route.earlier_steps}."
        )
    return (
        f"{route.address}, which scores {rewards.sum():,g} by step {len(rewards):,}. "
        f"The {route.earlier_steps:,} steps that found it are counted."
    )


def course_of(route: FoundRoute, config: Config, factory: EnvFactory, spec: EnvSpec) -> Course:
    """Plays the route up to its last reward, as the run's env shows it."""
    record, stack = route.record, spec.observation.frame_stack
    env = TapePlayer(record, view=atari_options(config)) if isinstance(record, Tape) else open_env(factory)
    with contextlib.closing(env):
        observation = env.reset(seed=None if isinstance(record, Tape) else record.seed)[0]
        frames = np.split(observation, stack, axis=-1)
        states, lives, rewards = [compressed(env.snapshot())], [lives_of(env)], []
        for action in _actions(env, record):
            observation, reward, terminated, truncated, info = env.step(action)
            if info.get("game_continues"):
                observation, terminated = env.reset()[0], False
            frames.append(np.split(observation, stack, axis=-1)[-1].copy())
            lives.append(lives_of(env))
            rewards.append(reward)
            if terminated or truncated:
                break
            states.append(compressed(env.snapshot()))
    if not np.isclose(sum(rewards), record.score):
        if len(rewards) == config.max_episode_steps < len(record.actions):
            raise UsageError(
                f"the route {route.address} has {len(record.actions):,} steps, but max_episode_steps ends a game "
                f"after {config.max_episode_steps:,}. Raise it."
            )
        raise UsageError(
            f"the route {route.address} no longer replays: it scores {sum(rewards):,g}, and not the recorded "
            f"{record.score:,g}. Give the env that it was found in, or search again."
        )
    rewarded = np.flatnonzero(np.array(rewards) > 0) + 1
    if not len(rewarded):
        raise UsageError(
            f"the route {config.route} has no reward, so it shows nothing to learn. Search for longer, "
            "or choose an episode that scores."
        )
    if rewarded[0] > route.steps:
        raise UsageError(f"the route {config.route} has no reward before its cut. Give at least @{rewarded[0]}.")
    steps = int(rewarded[rewarded <= route.steps][-1])
    # Infinite returns make self-imitation take these steps, whatever the critic expects.
    play = Stretch(np.array(frames[: steps + stack - 1]), record.actions[:steps], np.full(steps, np.inf))
    return Course(states[: steps + 1], np.array(rewards[:steps]), np.array(lives[: steps + 1]), play)


def _steps_taken(folder: RunFolder) -> int:
    if steps := Table(folder.progress, names=folder.column_names).highest("tcount"):
        return steps
    raise UsageError(
        f"{folder.progress} is missing or has no rows, so the steps that found the route cannot be counted. "
        "Restore it from a copy of the run."
    )


def _check_tape(config: Config, tape: Tape, address: str) -> None:
    require_same_game(config, tape, address)
    if not tape.is_whole_game:
        raise UsageError(f"{address} began at a stored state, so no game leads to it. Choose a whole game.")
    if tape.options["full_action_space"] != config.full_action_space:
        flag = f"--full_action_space {int(tape.options['full_action_space'])}"
        raise UsageError(f"{address} was played with another set of actions. Train with {flag}.")
    if cause := why_unfaithful(tape, replay_checked(tape)):
        raise UsageError(f"the route {address} no longer replays, since {cause} Search again, or choose another.")


def _actions(env: ArrayEnv, record: Tape | StoredRoute) -> Iterator[Any]:
    if isinstance(record, Tape):
        yield from record.actions
        return
    for move in record.moves:
        env.reseed(int(move["seed"]))
        yield from [move["action"]] * int(move["steps"])
