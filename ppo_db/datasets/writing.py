"""Writes episodes as a Minari dataset."""

import contextlib
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from ppo_db.datasets.locating import DATA
from ppo_db_envs.gymnasium.spaces import is_mission


class RawEpisode(NamedTuple):
    """An episode with its observations and actions in the env's own form."""

    seed: int
    observations: list[Any]  # One more than there are actions
    actions: list[Any]
    rewards: list[float]
    terminated: bool


def write_dataset(out: Path, env: gymnasium.Env, episodes: Iterable[RawEpisode], description: str) -> None:
    """Writes `out` whole or not at all. Images are stored exactly, not as the JPEG that is Minari's default."""
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    space = _storable(env.observation_space)
    with tempfile.TemporaryDirectory(prefix=f".{out.name[:100]}-", dir=out.parent) as parent:
        unfinished = Path(parent, "dataset")
        unfinished.mkdir()
        storage = MinariStorage.new(unfinished / DATA, space, env.action_space, _env_spec(env), jpeg_encoding=False)
        about = {"dataset_id": _dataset_id(out), "minari_version": minari.__version__, "description": description}
        storage.update_metadata(about)
        for seed, observations, actions, rewards, terminated in episodes:
            is_last = np.arange(len(actions)) == len(actions) - 1
            ends = {"terminations": list(is_last & terminated), "truncations": list(is_last & (not terminated))}
            played = {"observations": _by_part(space, observations), "actions": _by_part(env.action_space, actions)}
            storage.update_episodes([EpisodeBuffer(seed=seed, rewards=rewards, infos={}, **played, **ends)])
        unfinished.replace(out)


def _dataset_id(out: Path) -> str:
    """Returns an id that Minari accepts: a plain name that ends in a version."""
    name = re.sub(r"[^-\w]", "_", out.name)
    return name if re.search(r".-v\d+$", name) else f"{name}-v0"


def _env_spec(env: gymnasium.Env) -> Any:
    """Returns the Gymnasium spec from which Minari can make the env again, or None if it cannot be stored."""
    with contextlib.suppress(TypeError, ValueError):  # It may hold functions, which JSON cannot.
        if env.spec and env.spec.to_json():
            return env.spec
    return None


def _storable(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _storable(part) for key, part in space.items() if not is_mission(part)})
    return space


def _by_part(space: spaces.Space, values: list[Any]) -> Any:
    """Turns one nested dict or tuple per step into a single one, whose leaves are arrays over the steps."""
    if isinstance(space, spaces.Dict):
        return {key: _by_part(part, [value[key] for value in values]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_by_part(part, [value[key] for value in values]) for key, part in enumerate(space))
    return np.array(values, space.dtype).reshape(-1, *space.shape or ())
