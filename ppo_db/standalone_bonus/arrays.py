"""Checks another learner's arrays, which are [time, env, ...] or [env, ...], and converts them to [env, time, ...]."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppo_db.errors import UsageError
from ppo_db_envs.gymnasium.nests import assembled
from ppo_db_envs.gymnasium.spaces import ObservationCodec, value_at
from ppo_db_envs.infos import as_numbers
from ppo_db_envs.spec import EnvSpec


class Batch(NamedTuple):
    """T steps of N envs, in the forms that networks take."""

    observations: np.ndarray  # [N, T, ...]
    actions: np.ndarray  # [N, T, ...]
    next_observations: np.ndarray  # [N, T, ...]
    ends: np.ndarray  # [N, T]
    infos: dict[str, np.ndarray]  # [N, T, ...] each

    def pick(self, envs: np.ndarray, times: slice) -> "Batch":
        return Batch(
            self.observations[envs, times],
            self.actions[envs, times],
            self.next_observations[envs, times],
            self.ends[envs, times],
            {key: values[envs, times] for key, values in self.infos.items()},
        )


class BatchReader:
    """Reads the arguments of one call of `score`. The shape of `dones` says how many steps they hold."""

    def __init__(self, spec: EnvSpec, num_envs: int, dones: Any) -> None:
        self._spec = spec
        self._num_envs = num_envs
        self.shape = np.shape(dones)
        if len(self.shape) > 2 or self.shape[-1:] != (num_envs,) or 0 in self.shape:
            raise UsageError(
                f"dones has shape {self.shape}. Give ({num_envs},) for one step, or (steps, {num_envs}) for several."
            )

    def flags(self, name: str, flags: Any) -> np.ndarray:
        array = self._array(name, flags, ())
        if not np.isin(array, (0, 1)).all():
            raise UsageError(f"{name} holds other values than true and false. Check the order of the arguments.")
        return self._by_env(array.astype(bool))

    def observations(self, name: str, observations: Any) -> np.ndarray:
        codec, columns = ObservationCodec(self._spec.observation), {}
        for part in codec.spec.parts:
            label = name + "".join(f"[{key!r}]" for key in part.path)
            try:
                values = value_at(observations, part.path)
            except (KeyError, IndexError, TypeError):
                raise UsageError(f"{label} is missing. Give an array for each part of the env's space.") from None
            columns[part.path] = self._array(label, values, part.shape)
        each = (assembled(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True))
        try:
            rows = [codec.encode(observation) for observation in each]
        except (TypeError, ValueError) as error:
            raise UsageError(f"{name} do not fit the env's space: {error}. Give them as the env does.") from error
        return self._by_env(np.stack(rows))

    def actions(self, actions: Any) -> np.ndarray:
        spec = self._spec.action
        assert spec.part
        rows = self._array("actions", actions, spec.part.shape)
        rows = rows.reshape(len(rows), -1).astype(np.float64)
        if not np.isfinite(rows).all():
            raise UsageError("actions hold NaN or infinity. Check your learner's policy.")
        if spec.is_discrete:
            rows = rows - spec.part.starts
            if ((rows < 0) | (rows >= spec.part.counts) | (rows % 1 != 0)).any():
                raise UsageError("actions hold a value that the action space lacks. Give them as the env takes them.")
        return self._by_env(rows.reshape(-1, *spec.shape).astype(spec.dtype))

    def info(self, infos: Mapping[str, Any] | None, key: str) -> np.ndarray:
        fix = f"The bonus reads it: pass infos={{{key!r}: values}}, with a value for each element of dones."
        if not isinstance(infos, Mapping) or key not in infos:
            raise UsageError(f"the info value {key!r} is missing. {fix}")
        try:
            by_step = infos[key] if len(self.shape) == 2 else [infos[key]]
            values = np.array([[as_numbers(value) for value in step] for step in by_step])
        except (TypeError, ValueError) as error:
            raise UsageError(f"the info value {key!r} is neither text nor numbers of one shape. {fix}") from error
        if values.shape[:2] != (np.prod(self.shape[:-1]), self._num_envs):
            raise UsageError(f"the info value {key!r} has shape {np.shape(infos[key])}. {fix}")
        return values.swapaxes(0, 1)

    def _array(self, name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
        """Checks the shape, and returns [time · env, *shape]. Scalars may have an extra axis, as in SB3's buffers."""
        array, expected = np.asarray(values), (*self.shape, *shape)
        if array.shape != expected and not (shape == () and array.shape == (*expected, 1)):
            raise UsageError(
                f"{name} has shape {array.shape}, not {expected}. "
                f"Give what the vector env does, for the same steps as dones, whose shape is {self.shape}."
            )
        return array.reshape(-1, *shape)

    def _by_env(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(-1, self._num_envs, *rows.shape[1:]).swapaxes(0, 1)
