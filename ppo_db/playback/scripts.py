"""Scripts: stored play that `video` and `record` repeat without a policy. One is a kept episode, or a route."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppo_db.config.environment import env_factory
from ppo_db.config.run_config import Config
from ppo_db.config.trust import vet
from ppo_db.errors import UsageError
from ppo_db.playback.loading import config_to_play
from ppo_db.playback.route_player import RoutePlayer
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.kept_episodes import BEST, KeptEpisode, find_episode, usual_spelling
from ppo_db.storage.model import SavedModel
from ppo_db.storage.route import StoredRoute, has_route_file
from ppo_db.storage.start_states import replay_checked, why_unfaithful
from ppo_db_envs.adapter import EnvFactory, open_env
from ppo_db_envs.atari.games import Game
from ppo_db_envs.atari.replaying import TapePlayer


class Script(NamedTuple):
    name: str  # The episode's number, if it has one
    config: Config  # The settings of the env that plays it
    factory: Callable[[str | None], EnvFactory]
    """Takes a render mode. Its env plays the script, whatever it is seeded with and whatever actions it gets."""
    actions: np.ndarray
    fault: str  # How a replay differs from what was stored, or ""
    remark: str = ""  # Sentences on what the script is not, such as a whole game


def find_script(run: str, name: str, trust: bool) -> Script:
    """Finds a run's episode or route by its name, and plays it once to see that it still gives its score."""
    folder = RunFolder(run)
    if has_route_file(folder):
        script = _of_route_file(run, name, trust)
    else:
        script = _of_episode(find_episode(run, name), folder.read_config())
    if not len(script.actions):
        raise UsageError(f"{name} of {run} has no steps so far. Wait for the run's next update, or resume it.")
    return script


def _of_episode(episode: KeptEpisode, config: Config) -> Script:
    tape = episode.tape
    remarks = {
        " The game had not ended when it was kept.": not (episode.has_ended or config.algorithm.searches),
        " It is not a whole game, since it began at a stored state.": not tape.is_whole_game,
    }
    bare_game = {"env": Game(tape.rom).env_id, "env_kind": "atari", "wrapper": (), "action_mask": "none"}
    return Script(
        str(episode.number),
        config.model_copy(update=tape.options | bare_game),  # The tape knows the game even if a function made it.
        lambda render_mode: functools.partial(TapePlayer, tape, render_mode),
        tape.actions,
        why_unfaithful(tape, replay_checked(tape)),
        "".join(text for text, applies in remarks.items() if applies),
    )


def _of_route_file(run: str, name: str, trust: bool) -> Script:
    if usual_spelling(name) != BEST:
        raise UsageError(f"{run} has no route {name!r}: outside Atari, a search keeps only one. Give {BEST}.")
    model = SavedModel.read(run)
    vet(model.config, run, trust)
    config, route = config_to_play(model), StoredRoute.read(RunFolder(run))

    def factory(render_mode: str | None) -> EnvFactory:
        return functools.partial(RoutePlayer, env_factory(config, render_mode), route)

    return Script(BEST, config, factory, route.actions, _why_unrepeated(route, factory(None)))


def _why_unrepeated(route: StoredRoute, factory: EnvFactory) -> str:
    rewards = []
    with contextlib.closing(open_env(factory)) as env:
        env.reset(seed=0)
        for action in route.actions:
            _, reward, terminated, truncated, _ = env.step(action)
            rewards.append(reward)
            if terminated or truncated:
                break
    if len(rewards) == route.steps and math.isclose(sum(rewards), route.score, rel_tol=1e-6, abs_tol=1e-9):
        return ""
    return (
        f"its replay scores {sum(rewards):,g} in {len(rewards):,} steps, and not the stored {route.score:,g} in "
        f"{route.steps:,}. The env may have changed since the search."
    )
