"""The base class of networks, which names each weight after the attributes that hold it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf


class Module:
    """A network, or a part of one.

    Its weights are in its public attributes: variables, modules, Keras layers, and lists or dicts of those.
    """

    def named_weights(self) -> dict[str, tf.Variable]:
        """Returns the weights by path, such as `encoder/dense/kernel`. A shared weight has only its first path."""
        found: dict[int, tuple[str, tf.Variable]] = {}
        for name, weight in _walk("", self):
            found.setdefault(id(weight), (name, weight))
        return dict(found.values())

    def hidden_weights(self) -> dict[str, tf.Variable]:
        """Returns the weights that only private attributes hold. Nothing trains or saves those."""
        known = set(map(id, self.named_weights().values()))
        private = {name: value for name, value in vars(self).items() if name.startswith("_") and value is not self}
        return {name: weight for name, weight in _walk("", private) if id(weight) not in known}

    def trainable_weights(self) -> list[tf.Variable]:
        return [weight for weight in self.named_weights().values() if weight.trainable]

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(weight.numpy()) for name, weight in self.named_weights().items()}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name, weight in self.named_weights().items():
            weight.assign(state[name])

    def move_toward(self, other: "Module", share: float) -> None:
        """Sets self ← (1 − share)·self + share·other (Polyak averaging), for two networks of the same shape."""
        for own, theirs in zip(self.named_weights().values(), other.named_weights().values(), strict=True):
            own.assign((1 - share) * own + share * theirs)


def _walk(name: str, value: Any) -> Iterator[tuple[str, tf.Variable]]:
    children: Any = ()
    if isinstance(value, tf.Variable):
        yield name, value
    elif isinstance(value, Module):
        children = [(key, child) for key, child in vars(value).items() if not key.startswith("_")]
    elif isinstance(value, list | tuple):
        children = enumerate(value)
    elif isinstance(value, dict):
        children = value.items()
    elif hasattr(value, "variables"):
        children = enumerate(v if isinstance(v, tf.Variable) else v.value for v in value.variables)
    for key, child in children:
        yield from _walk(f"{name}/{key}" if name else str(key), child)
