"""The rules that bonuses and networks share. A broken rule raises `Breach`, which `checking` reports to the user."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.errors import UsageError, described
from ppo_db.models.module import Module

HIDDEN_WEIGHT_ADVICE = (
    "which would never be trained or saved. Keep each network in an attribute whose name does not start with _: "
    "itself, in a list or dict, or in a ppo_db.Module. Make one that is to stay fixed with layers.frozen()"
)


class Breach(Exception):
    pass


@contextlib.contextmanager
def checking(agent: Agent, subject: str) -> Iterator[None]:
    """Turns any error in the block into a UsageError about `subject`, and restores the agent's weights afterwards."""
    before, was_new = agent.get_state(), agent.is_new
    try:
        with agent.engine.placed():
            yield
    except Exception as error:
        fault = error if isinstance(error, Breach) else f"it raised {described(error)}"
        raise UsageError(f"{subject} breaks the contract: {fault}. See docs/plugins.md.") from error
    finally:
        agent.set_state(agent.get_state() | before)
        agent.is_new = was_new


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise Breach(fault)


def require_tensor(name: str, value: Any, shape: tuple[int, ...]) -> None:
    require(isinstance(value, tf.Tensor), f"{name} is a {type(value).__name__}, not a tensor")
    require(value.shape == shape, f"{name} has shape {tuple(value.shape)}, not {shape}")
    require(value.dtype == tf.float32, f"{name} is {value.dtype.name}, not float32")
    require(np.isfinite(value).all(), f"{name} holds NaN or infinity")


def require_pure(owner: Module, compute: Callable[[], Any], name: str, *, if_stateful: str, if_random: str) -> Any:
    """Calls `compute` twice, requires equal results, and returns the result."""
    before = _attributes(owner)
    result, again = compute(), compute()
    if not np.array_equal(result, again, equal_nan=True):
        changed = [key for key, value in _attributes(owner).items() if before.get(key) != value]
        require(not changed, f"{name} is stateful: it changes {', '.join(changed)}. {if_stateful}")
        raise Breach(f"{name} is random, or depends on state elsewhere. {if_random}")
    return result


def require_same_weights(owner: Module, before: dict[str, np.ndarray], fault: str) -> None:
    after = owner.get_state()
    require(after.keys() == before.keys(), "it makes weights after __init__. Build every layer there")
    for name, weight in after.items():
        require(np.array_equal(weight, before[name]), f"{fault} {name}")


def require_no_hidden_weights(owner: Module, compute: Callable[[], tf.Tensor], name: str) -> None:
    """Requires that every weight which gets a gradient from `compute` is in a public attribute."""
    with tf.GradientTape() as tape:
        result = compute()
    known = {id(weight) for weight in owner.named_weights().values()}
    unknown = [weight for weight in tape.watched_variables() if id(weight) not in known]
    names = {id(weight): key for key, weight in owner.hidden_weights().items()}
    for weight, gradient in zip(unknown, tape.gradient(result, unknown) if unknown else (), strict=True):
        require(gradient is None, f"{name} depends on {names.get(id(weight), 'a weight')}, {HIDDEN_WEIGHT_ADVICE}")


def _attributes(owner: Module) -> dict[str, bytes]:
    """Pickles the attributes that can be pickled. Generators are left out, since using one is random, not stateful."""
    copies = {}
    for name, value in vars(owner).items():
        if not isinstance(value, np.random.Generator | np.random.RandomState | tf.random.Generator):
            with contextlib.suppress(Exception):
                copies[name] = pickle.dumps(value)
    return copies
