"""Reads the Minari dataset of a run's `demos`, and refuses one that the run cannot learn from."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ppo_db.config.bonuses.learned import reads_actions
from ppo_db.config.run_config import Config
from ppo_db.datasets.demonstrations import Demonstrations, StoredEpisode
from ppo_db.datasets.locating import METADATA, data_folder, require_minari
from ppo_db.datasets.writing import stored_path
from ppo_db.errors import UsageError, described
from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.gymnasium.masks import MASK, WITHOUT_MASK, are_legal, space_with_mask
from ppo_db_envs.gymnasium.nests import assembled
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec, action_spec, leaves, observation_spec, value_at
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec, Part

REGARDLESS = "To learn from it regardless, add --check_demos 0."
_FIRST_MINARI_WITH_JPEG = (0, 5, 3)
"""Earlier versions stored raw images without saying so, and Minari now takes those for JPEG."""


def read_demonstrations(config: Config, spec: EnvSpec, memory: float = math.inf) -> Demonstrations:
    """Reads the run's `demos`, unless they would take more than `memory` bytes."""
    name = config.demos
    with _reading(name):
        dataset = open_dataset(name)
        _check_spaces(config, spec, dataset)
        _check_size(name, spec.observation, dataset.total_steps, memory)
        if config.check_demos:
            _check_encoding(config, spec, dataset)
        paths = {stored_path(path): path for path, _ in leaves(_observation_space(spec, dataset))}
        episodes = (episode for episode in dataset.iterate_episodes() if len(episode.rewards))
        data = Demonstrations.of(spec.observation, (_encoded(config, spec, episode, paths) for episode in episodes))
    if config.check_demos:
        _check_steps(name, dataset, data)
    if config.algorithm.needs_stored_rewards and not (np.isfinite(data.rewards).all() and data.rewards.any()):
        raise UsageError(
            f"{config.algo} ranks steps by their returns, but the rewards of {name} are missing or all 0. "
            "Use --algo bc, or a dataset with rewards."
        )
    return data


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except ImportError as error:  # Minari names the extra that this dataset's format needs.
        raise UsageError(f"cannot read the dataset {name}: {error}") from error
    except Exception as error:  # Damage surfaces as almost any kind of error, depending on where it hit.
        raise UsageError(
            f"the dataset {name} is damaged or incomplete ({described(error)}). Restore it, or record it again."
        ) from error


def open_dataset(name: str) -> Any:
    folder = data_folder(name)
    require_minari()
    import minari
    from minari.dataset.minari_storage import MinariStorage

    about = json.loads((folder / METADATA).read_bytes())
    if not {"observation_space", "action_space"} <= about.keys():
        # Minari would import and run the code that the dataset names.
        raise UsageError(f"the dataset {name} does not state its spaces. Save it again with a current Minari.")
    storage = MinariStorage.read(folder)
    if tuple(map(int, re.findall(r"\d+", about["minari_version"]))) < _FIRST_MINARI_WITH_JPEG:
        storage = type(storage)(folder, storage.observation_space, storage.action_space, jpeg_encoding=False)
    dataset = minari.MinariDataset(storage)
    if not dataset.total_steps:
        raise UsageError(f"the dataset {name} is empty. Record some episodes.")
    return dataset


def _observation_space(spec: EnvSpec, dataset: Any) -> spaces.Space:
    space = dataset.observation_space
    return space_with_mask(space, spec.action) if spec.observation.has_mask_of_info else space


def _observations(config: Config, spec: EnvSpec, episode: Any) -> Any:
    """Returns an episode's observations, together with the action masks of its infos if the run takes those."""
    if not spec.observation.has_mask_of_info:
        return episode.observations
    if MASK not in (episode.infos or {}):
        raise UsageError(
            f"{config.env} has an action mask, which the infos of {config.demos} lack. Record it again, "
            f"or {WITHOUT_MASK}."
        )
    return {"observation": episode.observations, MASK: np.reshape(episode.infos[MASK], (-1, spec.action.size))}


def _check_size(name: str, spec: ObservationSpec, steps: int, memory: float) -> None:
    needed = 2 * steps * math.prod(spec.frame.shape) * spec.dtype.itemsize  # The device holds a copy.
    if needed > memory:
        raise UsageError(
            f"the {steps:,} steps of {name} need {needed / 1e9:,.1f} GB of memory, and the limit here is "
            f"{memory / 1e9:.1f} GB. Use fewer episodes."
        )


def _check_spaces(config: Config, spec: EnvSpec, dataset: Any) -> None:
    if _numeric_parts(_observation_space(spec, dataset)) != {_form(part, part.path) for part in spec.observation.parts}:
        difference = f"its observations are {_described_briefly(dataset.observation_space)}"
        fix = ""
    elif reads_actions(config) and not _same_actions(dataset.action_space, spec.action):
        difference = f"its actions are {_described_briefly(dataset.action_space)}"
        fix = _hint_on_actions(config)
    else:
        return
    origin = f"--env {dataset.env_spec.id}, on which it was recorded," if dataset.env_spec else "its own --env,"
    raise UsageError(
        f"the dataset {config.demos} has other spaces than {config.env}: {difference}. "
        f"Give {origin} with the same wrappers.{fix}"
    )


def _check_encoding(config: Config, spec: EnvSpec, dataset: Any) -> None:
    """Refuses observations that have the env's shapes, but other numbers than the env would give."""
    from minari.dataset.minari_storage import is_image_space

    stored = {stored_path(path): leaf for path, leaf in leaves(_observation_space(spec, dataset))}
    boxes = [(part, stored[stored_path(part.path)]) for part in spec.observation.parts if not part.counts]
    for part, leaf in boxes:
        # Networks take all floats as float32.
        if leaf.dtype != part.dtype and not np.dtype(leaf.dtype).kind == np.dtype(part.dtype).kind == "f":
            raise UsageError(
                f"the dataset {config.demos} holds {leaf.dtype} observations, but {config.env} gives {part.dtype}. "
                f"Give the env and the wrappers that it was recorded with. {REGARDLESS}"
            )
    if dataset.storage.jpeg_encoding and any(is_image_space(leaf) for _, leaf in boxes):
        raise UsageError(
            f"the dataset {config.demos} holds its images as JPEG, so their pixels differ from the env's. Make it "
            f"again with ppo-db record, or with Minari's jpeg_encoding=False. {REGARDLESS}"
        )


def _check_steps(name: str, dataset: Any, data: Demonstrations) -> None:
    if len(data) != dataset.total_steps:
        cause = "Restore it, or record it again."
        if dataset.storage.FORMAT != "hdf5":
            cause = 'Minari splits long episodes in this format, so save it with data_format="hdf5".'
        raise UsageError(
            f"Minari reads {len(data):,} steps from the dataset {name}, whose metadata lists "
            f"{dataset.total_steps:,}. {cause} {REGARDLESS}"
        )
    broken = np.flatnonzero(~np.isfinite(data.rewards))
    if len(broken) and not np.isnan(data.rewards).all():  # A dataset that has no rewards holds only NaN.
        episode = next(number for number, rows in enumerate(data.episodes) if int(broken[0]) in rows)
        raise UsageError(
            f"episode {episode} of the dataset {name} has the reward {data.rewards[broken[0]]}. Mend its env, "
            f"and record it again. {REGARDLESS}"
        )


def _numeric_parts(space: spaces.Space) -> set[Any]:
    """Returns the parts of an observation space without text, such as MiniGrid's mission, which training drops too."""
    parts = set()
    for path, leaf in leaves(space):
        if not isinstance(leaf, spaces.Text):
            (part,) = observation_spec(leaf).parts
            parts.add(_form(part, path))
    return parts


def _form(part: Part, path: tuple[Any, ...]) -> Part:
    return part._replace(path=stored_path(path), dtype="")


def _same_actions(space: spaces.Space, ours: ActionSpec) -> bool:
    try:
        theirs = action_spec(space)
    except UnusableEnv:
        return False
    assert theirs.part and ours.part
    same_form = theirs.part._replace(dtype="") == ours.part._replace(dtype="")
    return same_form and np.allclose([*theirs.low, *theirs.high], [*ours.low, *ours.high])


def _described_briefly(space: spaces.Space) -> str:
    text = " ".join(str(space).split())
    return text if len(text) < 200 else f"{type(space).__name__} of shape {space.shape or '...'}"


def _hint_on_actions(config: Config) -> str:
    hint = " A learned reward needs no actions with --reward_inputs state."
    return hint if "reward_inputs" in config.bonus_settings else ""


def _encoded(config: Config, spec: EnvSpec, episode: Any, paths: dict[Any, Any]) -> StoredEpisode:
    steps, codec = len(episode.rewards), ObservationCodec(spec.observation)
    stored = _observations(config, spec, episode)
    parts = {part.path: value_at(stored, paths[stored_path(part.path)]) for part in spec.observation.parts}
    if any(len(values) != steps + 1 for values in parts.values()):
        raise ValueError(f"episode {episode.id} has {steps} steps, but not {steps + 1} observations")
    observations = [codec.encode(assembled({path: parts[path][t] for path in parts})) for t in range(steps + 1)]

    actions = np.zeros((steps, *spec.action.shape), spec.action.dtype)
    if reads_actions(config):
        if len(episode.actions) != steps or not np.isfinite(episode.actions).all():
            raise UsageError(
                f"episode {episode.id} of {config.demos} lacks actions. Use a dataset that has them."
                + _hint_on_actions(config)
            )
        actions = ActionCodec(spec.action).encode(episode.actions)
        if spec.action.mask and not are_legal(spec.action, np.array(observations[:-1]), actions):
            raise UsageError(
                f"episode {episode.id} of {config.demos} takes an action that its mask forbids. Use another dataset, "
                f"or {WITHOUT_MASK}."
            )
    return StoredEpisode(
        np.array(observations), actions, np.asarray(episode.rewards, float), bool(episode.terminations[-1])
    )
