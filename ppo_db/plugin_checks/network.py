"""The contract that a policy network of the user's own keeps."""

from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.engine import differentiate
from ppo_db.config.environment import env_spec
from ppo_db.config.resolve import configure
from ppo_db.models.layers import float32
from ppo_db.models.network import Network
from ppo_db.plugin_checks.rules import checking, require, require_no_hidden_weights, require_pure, require_tensor

_ROWS = 5
_ROUNDING = 0.05
"""Of the features' size. bfloat16 rounds a row otherwise in a batch of another size."""


def check_network(network: type[Network] | str, env: Any = "Breakout", **settings: Any) -> None:
    """Raises UsageError, which names the fault, unless the class works with `env`. Call it in your tests."""
    config = configure(**{"env": env, "network": network, "bonus": "none"} | settings)
    check_agent_network(Agent(config, env_spec(config, env)))


def check_agent_network(agent: Agent) -> None:
    """Leaves the agent as it was."""
    with checking(agent, f"the network {agent.config.network}"):
        _exercise(agent, agent.policy.body)


def _exercise(agent: Agent, body: Network) -> None:
    observations = np.random.default_rng(0).standard_normal((_ROWS, *agent.spec.observation.shape), np.float32)
    state = body.get_state()

    def features_of(rows: np.ndarray) -> tf.Tensor:
        return agent.engine.compile(lambda inputs: float32(body(inputs)))(rows)

    features = require_pure(
        body,
        lambda: features_of(observations),
        "its output",
        if_stateful="For a memory, use --recurrent",
        if_random="Acting and training must see the same features, so leave out dropout and other noise",
    )
    require_tensor("its output", features, (_ROWS, features.shape[-1]))
    require(
        np.abs(features_of(observations[:1]) - features[:1]).max() <= _ROUNDING * np.abs(features).max(),
        "a row's features depend on the other rows, as with batch normalisation. Treat each row by itself",
    )
    require_no_hidden_weights(body, lambda: body(tf.constant(observations)), "its output")

    def gradients(inputs: tf.Tensor) -> list[tf.Tensor]:
        return differentiate(lambda: (tf.reduce_sum(float32(body(inputs))), ()), body.trainable_weights())[0]

    if body.trainable_weights():
        finite = [np.isfinite(gradient).all() for gradient in agent.engine.compile(gradients)(observations)]
        require(all(finite), "its gradients hold NaN or infinity")
    require(body.get_state().keys() == state.keys(), "it makes weights after __init__. Build every layer there")
    for name, weight in body.get_state().items():
        require(np.array_equal(weight, state[name]), f"it is stateful: calling it changes {name}")
    again = Agent(agent.config, agent.spec, agent.engine).policy.body.get_state() if agent.is_new else state
    require(
        all(np.array_equal(weight, again[name]) for name, weight in state.items()),
        "its first weights do not follow from the seed. Make layers with `layers`, or seed them from `layers.rng`",
    )
