"""Checks on a few observations that a user's policy network keeps the contract in docs/plugins.md."""

from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent, guest_agent
from ppo_db.compute.engine import differentiate
from ppo_db.config.environment import env_spec
from ppo_db.config.resolve import configure
from ppo_db.models.layers import float32
from ppo_db.models.network import Network
from ppo_db.plugin_checks import rules

_ROWS = 5
_ROUNDING = 0.05
"""The tolerance, as a share of the largest feature. bfloat16 rounds a row differently in a batch of another size."""


def check_network(network: type[Network] | str, env: Any = "Breakout", **settings: Any) -> None:
    """Raises UsageError, which names the fault, unless the class works with `env`. Call it in your tests."""
    config = configure(**{"env": env, "network": network, "bonus": "none"} | settings)
    check_agent_network(guest_agent(config, env_spec(config, env)))


def check_agent_network(agent: Agent) -> None:
    """Raises UsageError if the agent's network breaks the contract. The agent is left as it was."""
    with rules.checking(agent, f"the network {agent.config.network}"):
        _exercise(agent, agent.policy.body)


def _exercise(agent: Agent, body: Network) -> None:
    observations = np.random.default_rng(0).standard_normal((_ROWS, *agent.spec.observation.shape), np.float32)
    state = body.get_state()

    def features_of(rows: np.ndarray) -> tf.Tensor:
        return agent.engine.compile(lambda inputs: float32(body(inputs)))(rows)

    features = rules.require_pure(
        body,
        lambda: features_of(observations),
        "its output",
        if_stateful="For a memory, use --recurrent",
        if_random="Acting and training must see the same features, so leave out dropout and other noise",
    )
    rules.require_tensor("its output", features, (_ROWS, features.shape[-1]))
    rules.require(
        np.abs(features_of(observations[:1]) - features[:1]).max() <= _ROUNDING * np.abs(features).max(),
        "a row's features depend on the other rows, as with batch normalisation. Treat each row by itself",
    )
    rules.require_no_hidden_weights(body, lambda: body(tf.constant(observations)), "its output")

    def gradients(inputs: tf.Tensor) -> list[tf.Tensor]:
        return differentiate(lambda: (tf.reduce_sum(float32(body(inputs))), ()), body.trainable_weights())[0]

    if body.trainable_weights():
        finite = [np.isfinite(gradient).all() for gradient in agent.engine.compile(gradients)(observations)]
        rules.require(all(finite), "its gradients hold NaN or infinity")
    rules.require_same_weights(body, state, "it is stateful: calling it changes")
    again = Agent(agent.config, agent.spec, agent.engine).policy.body.get_state() if agent.is_new else state
    rules.require(
        all(np.array_equal(weight, again[name]) for name, weight in state.items()),
        "its first weights do not follow from the seed. Make layers with `layers`, or seed them from `layers.rng`",
    )
