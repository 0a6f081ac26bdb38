"""Writes episodes as a Minari dataset."""

import contextlib
import errno
import functools
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from ppo_db.config.redaction import redacted_value
from ppo_db.datasets.locating import DATA
from ppo_db.errors import UsageError
from ppo_db.quiet import without_stderr
from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.gymnasium.masks import MASK
from ppo_db_envs.gymnasium.spaces import is_mission
from ppo_db_envs.vector.process import WorkerProcess

PLAYED_BY = ", played by ppo-db's "
"""Follows the env's name in the description of a recording."""


class RawEpisode(NamedTuple):
    """An episode with its observations and actions in the env's own form."""

    seed: int | None
    observations: list[Any]  # One more than there are actions
    actions: list[Any]
    rewards: list[float]
    terminated: bool
    masks: Sequence[np.ndarray] = ()  # One for each observation, if the env gives its action mask in `info`


def write_dataset(out: Path, env: gymnasium.Env, episodes: Iterable[RawEpisode], description: str) -> None:
    """Writes the new folder `out`. Another process does so, since HDF5 crashes the one in which a write has failed."""
    out.mkdir()
    with without_stderr():
        writer = WorkerProcess("the writer", storage_factory(out, env))
    try:
        _call(writer, out, "update_metadata", metadata(out, description))
        for episode in episodes:
            _call(writer, out, "update_episodes", [episode_buffer(env, episode)])
    finally:
        writer.stop()


def storage_factory(out: Path, env: gymnasium.Env) -> Callable[[], Any]:
    """The storage keeps images exactly, not as the JPEG that is Minari's default."""
    from minari.dataset.minari_storage import MinariStorage

    arguments = out / DATA, _storable(env.observation_space), env.action_space, _env_spec(env)
    return functools.partial(MinariStorage.new, *arguments, jpeg_encoding=False)


def metadata(out: Path, description: str) -> dict[str, str]:
    import minari

    return {"dataset_id": _dataset_id(out), "minari_version": minari.__version__, "description": description}


def episode_buffer(env: gymnasium.Env, episode: RawEpisode) -> Any:
    from minari.data_collector import EpisodeBuffer

    is_last = np.arange(len(episode.actions)) == len(episode.actions) - 1
    return EpisodeBuffer(
        seed=episode.seed,
        observations=_by_part(env.observation_space, episode.observations),
        actions=_by_part(env.action_space, episode.actions),
        rewards=episode.rewards,
        terminations=list(is_last & episode.terminated),
        truncations=list(is_last & (not episode.terminated)),
        infos={MASK: np.array(episode.masks)} if episode.masks else {},
    )


def stored_path(path: tuple[Any, ...]) -> tuple[str, ...]:
    """Spells the keys that lead to a part of an observation alike for an env and for its dataset."""
    return tuple(map(_stored_key, path))


def _stored_key(key: Any) -> str:
    """The name of a Dict's key in a dataset. HDF5 would take `a/b`, `.` or an empty name for a path."""
    return re.sub(r"[/\0]|\A\.\Z", lambda found: f"%{ord(found[0]):02X}", str(key)) or "%"


def _call(writer: WorkerProcess, out: Path, method: str, argument: Any) -> None:
    try:
        writer.send(method, argument)
        writer.receive(math.inf, lambda: None)
    except EnvFailure as failure:
        # HDF5 often crashes before it names the cause. If a file cannot grow, this raises the system's own error.
        for path in (out / DATA).glob("*"):
            with path.open("ab") as file:
                file.write(bytes(2**20))
        raise OSError(errno.EIO, f"Minari failed ({failure})") from failure


def _dataset_id(out: Path) -> str:
    """Returns an id that Minari accepts: a plain name that ends in a version."""
    name = re.sub(r"[^-\w]", "_", out.name)
    return name if re.search(r".-v\d+$", name) else f"{name}-v0"


def _env_spec(env: gymnasium.Env) -> EnvSpec | None:
    """Returns the Gymnasium spec from which Minari can make the env again, or None if it cannot be stored."""
    with contextlib.suppress(TypeError, ValueError):  # It may hold functions, which JSON cannot.
        if env.spec:
            fields = json.loads(env.spec.to_json())
            for made in (fields, *fields["additional_wrappers"]):
                made["kwargs"] = redacted_value(made["kwargs"])
            return EnvSpec.from_json(json.dumps(fields))
    return None


def _stored_parts(space: spaces.Dict) -> dict[str, tuple[Any, spaces.Space]]:
    """Maps the stored name of each part to its key and its space. A mission's text is left out."""
    parts = {key: part for key, part in space.items() if not is_mission(part)}
    stored = {_stored_key(key): (key, part) for key, part in parts.items()}
    if len(stored) < len(parts):
        raise UsageError(f"two of the keys {list(parts)} would have one name in a dataset. Rename one in a wrapper.")
    return stored


def _storable(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: _storable(part) for name, (_, part) in _stored_parts(space).items()})
    return spaces.Tuple(map(_storable, space)) if isinstance(space, spaces.Tuple) else space


def _by_part(space: spaces.Space, values: list[Any]) -> Any:
    """Turns one nested dict or tuple per step into a single one, whose leaves are arrays over the steps."""
    if isinstance(space, spaces.Dict):
        parts = _stored_parts(space).items()
        return {name: _by_part(part, [value[key] for value in values]) for name, (key, part) in parts}
    if isinstance(space, spaces.Tuple):
        return tuple(_by_part(part, [value[key] for value in values]) for key, part in enumerate(space))
    return np.array(values, space.dtype).reshape(-1, *space.shape or ())
