"""Makes Gymnasium envs by id, and explains what is missing when that fails."""

import difflib
import importlib
import importlib.util
from typing import Any

import gymnasium

from ppo_db_envs.atari.games import bare_name, find_game, single_player_games
from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.tasks import MINIGRID_ENTRY_POINT, TASKS
from ppo_db_envs.tasks.minigrid_view import speed_up_view
from ppo_db_envs.teams.joint import make_team, team_function

_MINIGRID_PREFIXES = ("MiniGrid-", "BabyAI-")


def require_extra(env_id: str, extra: str) -> None:
    if importlib.util.find_spec(extra) is None:
        raise UnusableEnv(f'{env_id} needs the {extra} extra. In your ppo-db checkout, run: pip install ".[{extra}]"')


def is_registered_by_others(env_id: str) -> bool:
    """Whether someone else than ale-py has registered this very id. Their env then beats a game of that name."""
    return env_id in gymnasium.registry and not str(gymnasium.registry[env_id].entry_point).startswith("ale_py")


def is_minigrid(env_id: str) -> bool:
    """Whether it is a level of minigrid's, or one of our tasks on such a level."""
    return env_id.startswith(_MINIGRID_PREFIXES) or TASKS.get(env_id, ("",))[0] == MINIGRID_ENTRY_POINT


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
    """`registration` tells a worker of an env that only the user's script has registered."""
    if env_id.startswith(_MINIGRID_PREFIXES):
        require_extra(env_id, "minigrid")
        importlib.import_module("minigrid")
    if registration is not None:
        gymnasium.registry.setdefault(env_id, registration)
    entry_point = str(gymnasium.registry[env_id].entry_point) if env_id in gymnasium.registry else ""
    if ".mujoco" in entry_point:
        require_extra(env_id, "mujoco")
    if entry_point == MINIGRID_ENTRY_POINT:
        require_extra(env_id, "minigrid")
    try:
        if function := team_function(env_id):
            return make_team(function, **keywords)
        # The adapter checks every observation, and names the env that breaks its space.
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
