"""Records two gradient steps each of Stable-Baselines3's DQN, TD3 and SAC, as tests/data/sb3-*.npz holds them.

It imports nothing of ppo-db, and runs in the environment of peers-requirements.txt. Its argument is the folder.
"""

import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

STEPS, BATCH, ADAM_EPSILON = 2, 16, 1e-5
COMMON = {"learning_rate": 0.01, "gamma": 0.9, "seed": 0, "device": "cpu"}
Arrays = dict[str, Any]


def towers(model: Any, suffix: str = "") -> dict[str, Any]:
    """Returns the model's networks, under the names that ppo-db gives them."""
    if isinstance(model, sb3.DQN):
        return {"q": getattr(model, f"q_net{suffix}")}
    critics = {f"critics/{n}": critic for n, critic in enumerate(getattr(model, f"critic{suffix}").q_networks)}
    return critics | ({"actor": actor} if (actor := getattr(model, f"actor{suffix}", None)) else {})


def arrays_of(networks: dict[str, Any], prefix: str, part: str = "data") -> Arrays:
    """Returns the weights, or with `part="grad"` their gradients. SAC's two output layers are joined into one."""
    arrays = {}
    for name, network in networks.items():
        first, second, *heads = (layer for layer in network.modules() if isinstance(layer, torch.nn.Linear))
        for place, layers in {"hidden/0": [first], "hidden/1": [second], "output": heads}.items():
            for ours, theirs in (("kernel", "weight"), ("bias", "bias")):
                joined = torch.cat([getattr(getattr(layer, theirs), part) for layer in layers])
                arrays[f"{prefix}/{name}/{place}/{ours}"] = joined.numpy().T.copy()
    return arrays


def random_batch(model: Any, rng: np.random.Generator) -> Arrays:
    observations, next_observations = rng.normal(size=(2, BATCH, *model.observation_space.shape))
    is_discrete = isinstance(model, sb3.DQN)
    numbers = {
        "observations": observations,
        "next_observations": next_observations,
        "rewards": rng.normal(0, 2, (BATCH, 1)),
        "dones": rng.random((BATCH, 1)) < 0.3,
        "noise/actions": rng.normal(size=(BATCH, 1)),
        "noise/next_actions": rng.normal(0, 1 if isinstance(model, sb3.SAC) else 2, (BATCH, 1)),  # TD3 must clip some.
    }
    actions = rng.integers(2, size=(BATCH, 1)) if is_discrete else np.float32(rng.uniform(-1, 1, (BATCH, 1)))
    return {name: np.float32(array) for name, array in numbers.items()} | {"actions": actions}


def recorded_step(model: Any, batch: Arrays) -> Arrays:
    """Trains the model for one step on the batch, and returns the gradients that its optimisers were given."""
    gradients, tensors, step = {}, {name: torch.tensor(array) for name, array in batch.items()}, torch.optim.Adam.step

    def noting_step(adam: Any) -> None:
        (group,) = adam.param_groups
        weights = {id(weight) for weight in group["params"]}
        trained = {name: net for name, net in towers(model).items() if id(next(net.parameters())) in weights}
        gradients.update(arrays_of(trained, "gradient", "grad"))
        if not trained:
            gradients["gradient/temperature"] = model.log_ent_coef.grad.numpy()[0]
        # TensorFlow adds ε before it corrects the second moment.
        group["eps"] = ADAM_EPSILON / np.sqrt(1 - 0.999 ** (int(adam.state[group["params"][0]].get("step", 0)) + 1))
        step(adam)

    sample = ReplayBufferSamples(**{name: tensor for name, tensor in tensors.items() if "noise" not in name})
    noises = [tensors["noise/actions"], tensors["noise/next_actions"]]
    with (
        mock.patch.object(model.replay_buffer, "sample", return_value=sample),
        mock.patch.object(torch.optim.Adam, "step", noting_step),
        mock.patch("torch.distributions.normal._standard_normal", side_effect=noises),
        mock.patch.object(torch.Tensor, "normal_", lambda _, mean, std: std * noises[1]),
    ):
        model.train(gradient_steps=1, batch_size=BATCH)
    return gradients


def record(model: Any) -> Arrays:
    rng = np.random.default_rng(0)
    model.set_logger(Logger(None, []))
    for network in towers(model, "_target").values():
        for weight in network.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
    arrays = arrays_of(towers(model), "before") | arrays_of(towers(model, "_target"), "before/target")
    for number in range(STEPS):
        batch = random_batch(model, rng)
        arrays |= {f"{number}/{name}": array for name, array in (batch | recorded_step(model, batch)).items()}
    arrays |= arrays_of(towers(model), "after") | arrays_of(towers(model, "_target"), "after/target")
    return arrays | {"version": np.array(sb3.__version__)}


if __name__ == "__main__":
    models = {
        "dqn": sb3.DQN("MlpPolicy", "CartPole-v1", max_grad_norm=0.2, policy_kwargs={"net_arch": [8, 6]}, **COMMON),
        "td3": sb3.TD3("MlpPolicy", "Pendulum-v1", tau=0.1, policy_kwargs={"net_arch": [8, 6]}, **COMMON),
        "sac": sb3.SAC("MlpPolicy", "Pendulum-v1", tau=0.1, policy_kwargs={"net_arch": [8, 6]}, **COMMON),
    }
    for algo, made in models.items():
        np.savez_compressed(Path(sys.argv[1], f"sb3-{algo}.npz"), **record(made))
