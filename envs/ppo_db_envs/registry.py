"""Makes an env from its id, and explains what is wrong when that fails."""

import difflib
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium

from ppo_db_envs.atari.games import bare_name, find_game, single_player_games
from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.minigrid.levels import is_minigrid
from ppo_db_envs.minigrid.view import speed_up_view
from ppo_db_envs.teams.joint import make_team, team_function


class Family(NamedTuple):
    """A group of envs that need an optional package."""

    extra: str  # The name of both the package and ppo-db's extra that installs it.
    includes: Callable[[str], bool]  # Takes an env's id.
    steps_slowly: bool = False  # Whether a step takes longer than a small policy's decision.


def _entry_point(env_id: str) -> str:
    return str(gymnasium.registry[env_id].entry_point) if env_id in gymnasium.registry else ""


FAMILIES = (
    Family("minigrid", is_minigrid, steps_slowly=True),
    Family("mujoco", lambda env_id: ".mujoco" in _entry_point(env_id)),
)


def require_extra(env_id: str, extra: str) -> None:
    if importlib.util.find_spec(extra) is None:
        raise UnusableEnv(f'{env_id} needs the {extra} extra. In your ppo-db checkout, run: pip install ".[{extra}]"')


def is_registered_by_others(env_id: str) -> bool:
    """Whether a package other than ale-py has registered this id. That env is then used, not the game of that name."""
    return env_id in gymnasium.registry and not _entry_point(env_id).startswith("ale_py")


def _suggestion(env_id: str) -> str:
    if "-ram" in env_id and (game := find_game(env_id.rpartition(":")[2].replace("-ram", ""))):
        return f"""For the console's RAM, use --env ale_py:ALE/{game.name}-v5 --env_kwargs '{{"obs_type": "ram"}}'."""
    games = {game.name.lower(): game.name for game in single_player_games()}
    others = {name.lower(): name for name in gymnasium.registry if not name.startswith("ALE/")}
    for spelling, known, cutoff in (
        (env_id, others, 0.85),
        (bare_name(env_id), games, 0.7),
        (env_id, others, 0.6),
    ):
        for close in difflib.get_close_matches(spelling.lower(), known, n=1, cutoff=cutoff):
            return f"Did you mean {known[close]}?"
    return "Give a game such as Breakout, a Gymnasium id such as CartPole-v1, module:Id, or a team's module:function."


def make_gymnasium_env(env_id: str, registration: Any = None, /, **keywords: Any) -> gymnasium.Env:
    """Makes the env. A worker needs `registration`, the id's entry in the registry, if the user's script added it."""
    try:
        for family in FAMILIES:
            if family.includes(env_id):
                require_extra(env_id, family.extra)
                importlib.import_module(family.extra)  # A package may register its envs on import.
        if registration is not None:
            gymnasium.registry.setdefault(env_id, registration)
        if function := team_function(env_id):
            return make_team(function, **keywords)
        # Gymnasium's checker is not needed, since our adapter checks every observation.
        env = gymnasium.make(env_id, disable_env_checker=True, **keywords)
    except UnusableEnv:
        raise
    except gymnasium.error.UnregisteredEnv as error:
        raise UnusableEnv(f"unknown game or env {env_id!r}. {_suggestion(env_id)}") from error
    except Exception as error:
        raise UnusableEnv(
            f"cannot make the env {env_id!r}: {str(error).rstrip('.')}. Check --env and --env_kwargs."
        ) from error
    speed_up_view(env)
    return env
