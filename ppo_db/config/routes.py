"""The game that a run takes over from its route."""

from pathlib import Path
from typing import Any

from ppo_db.config.addresses import Address
from ppo_db.config.environment import identify
from ppo_db.config.run_config import Config
from ppo_db.config.sources import read_stored_config
from ppo_db.config.trust import vet
from ppo_db.config.variants import game_name
from ppo_db.errors import UsageError

_OF_ANY_GAME = ("env", "env_kwargs", "wrapper")
_OF_ATARI = ("mode", "difficulty", "full_action_space", "box_noise", "pixel_noise")


def game_of_route(given: dict[str, Any], trust: bool) -> dict[str, Any]:
    """Returns the settings that make the game of the run that found the route. `given` are the user's own."""
    run = Address.of(str(given["route"])).run
    path = Path(run).expanduser() / "config.toml"
    source = read_stored_config(path) if path.is_file() else None
    if source is None:
        raise UsageError(
            f"there is no route in {run}, which is not a run's folder. Give the --out of ppo-db explore, "
            "or a kept episode as RUN:EPISODE or RUN:EPISODE@STEP, where STEP is a whole number."
        )
    if "env" in given and (env := identify(given["env"])["env"]) != source.env:
        raise UsageError(
            f"the route in {run} belongs to {game_name(source.env)}, not to {game_name(env)}. "
            "Leave --env out, or give another route."
        )
    if source.env_kind == "factory" and "env" not in given:
        raise UsageError(f"the env of {run}, {source.env}, came from a Python function. Pass it again as env=.")
    names = (*_OF_ANY_GAME, *(_OF_ATARI if source.env_kind == "atari" else ["max_episode_steps"]))
    game = {name: value for name, value in source.flat().items() if name in names and (value or value == 0)}
    vet(Config.from_stored(game | {"run_id": source.run_id}), run, trust, given)
    return {name: value for name, value in game.items() if value is not False}
