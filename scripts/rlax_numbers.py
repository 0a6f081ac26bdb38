"""Prints tests/data/rlax.json: the results that rlax and distrax compute for some random inputs.

It imports nothing of ppo-db, and runs in an environment of its own:

    pip install rlax
"""

import json
from importlib import metadata

import distrax
import jax
import numpy as np
import rlax

ROWS, ACTIONS, ATOMS, LENGTH = 6, 3, 5, 7

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.normal(size=shape).round(2)


def discounts(*shape: int) -> np.ndarray:
    return 0.9 * (rng.random(shape) > 0.25)


def q_learning() -> dict:
    """The errors are target − Q."""
    q, next_q, choosing_q = normal(3, ROWS, ACTIONS)
    step = {"actions": rng.integers(ACTIONS, size=ROWS), "rewards": normal(ROWS), "discounts": discounts(ROWS)}
    return step | {
        "q": q,
        "next_q": next_q,
        "choosing_q": choosing_q,
        "errors": jax.vmap(rlax.q_learning)(q, *step.values(), next_q),
        "double_errors": jax.vmap(rlax.double_q_learning)(q, *step.values(), next_q, choosing_q),
        "huber": rlax.huber_loss(2 * q[:, 0]),
    }


def categorical() -> dict:
    atoms, choosing_q = np.linspace(-2, 2, ATOMS), normal(ROWS, ACTIONS)
    logits, next_logits = normal(2, ROWS, ACTIONS, ATOMS)
    step = {"actions": rng.integers(ACTIONS, size=ROWS), "rewards": normal(ROWS), "discounts": discounts(ROWS)}
    inputs = np.tile(atoms, (ROWS, 1)), logits, *step.values(), np.tile(atoms, (ROWS, 1)), next_logits
    return step | {
        "atoms": atoms,
        "logits": logits,
        "next_logits": next_logits,
        "choosing_q": choosing_q,
        "losses": jax.vmap(rlax.categorical_q_learning)(*inputs),
        "double_losses": jax.vmap(rlax.categorical_double_q_learning)(*inputs, choosing_q),
    }


def sequence() -> dict:
    """`q[t]` and `traces[t]` belong to step t, and `next_values[t]` to the state after it."""
    rewards, q, next_values = normal(3, LENGTH)
    gammas, traces = discounts(LENGTH), rng.random(LENGTH).round(2)
    return {
        "rewards": rewards,
        "discounts": gammas,
        "q": q,
        "next_values": next_values,
        "traces": traces,
        "retrace": rlax.general_off_policy_returns_from_q_and_v(q[1:], next_values, rewards, gammas, traces[1:]),
        "three_step_returns": rlax.n_step_bootstrapped_returns(rewards, gammas, next_values, 3),
    }


def squashed() -> dict:
    means, log_std, noise = normal(3, ROWS, 2)
    gaussian, unsquashed = distrax.Normal(means, np.exp(log_std)), means + np.exp(log_std) * noise
    log_probs = gaussian.log_prob(unsquashed) - distrax.Tanh().forward_log_det_jacobian(unsquashed)
    return {"means": means, "log_std": log_std, "noise": noise, "log_probs": log_probs.sum(axis=1)}


if __name__ == "__main__":
    cases = {case.__name__: case() for case in (q_learning, categorical, sequence, squashed)}
    print(json.dumps({"rlax": metadata.version("rlax"), **cases}, default=lambda array: array.tolist()))
