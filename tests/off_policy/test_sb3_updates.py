"""Two whole gradient steps of DQN, TD3 and SAC, against those recorded from Stable-Baselines3."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.config.environment import env_spec
from ppo_db.learners.off_policy.bursts import Bursts
from ppo_db.learners.off_policy.ddpg import Ddpg
from ppo_db.learners.off_policy.q_learning import QLearning
from ppo_db.learners.off_policy.rewards import ReplayRewards
from ppo_db.learners.off_policy.sac import Sac
from ppo_db.models.batch import Rows
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.replay import Sample
from tests.support import DATA, relative_error

AS_RECORDED = {"lr": 0.01, "gamma": 0.9, "hidden": "8,6", "batch_size": 16, "adam_epsilon": 1e-5, "n_step": 1}
CASES = {
    "dqn": (QLearning, {"env": "CartPole-v1", "max_grad_norm": 0.2}),
    "td3": (Ddpg, {"env": "Pendulum-v1", "tau": 0.1}),
    "sac": (Sac, {"env": "Pendulum-v1", "tau": 0.1}),
}


def under(prefix, arrays):
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def sample_of(batch, spec):
    pairs = np.stack([batch["observations"], batch["next_observations"]], axis=1)
    actions = batch["actions"] if spec.action.is_discrete else 2 * batch["actions"][:, None]  # Pendulum's reach 2.
    never = np.zeros((16, 1), bool)
    fields = {"actions": actions, "game_rewards": batch["rewards"], "terminated": batch["dones"] > 0, "starts": never}
    return Sample(FrameStore.of(spec.observation, pairs), fields, never)


def weights_of(agent, rule):
    targets = {
        name.replace("target_", "target/"): w for name, w in rule.named_weights().items() if "target" in name[:6]
    }
    return agent.policy.named_weights() | targets


def first_moments(agent, rule):
    """Of Adam, by the name of their weight."""
    names = {id(weight): name for name, weight in agent.policy.named_weights().items()}
    adams = [part.adam for name, part in vars(rule).items() if name.endswith("descent")]
    return {
        names.get(id(weight), "temperature"): adam.first[key].numpy()
        for adam in adams
        for key, weight in adam._weights.items()
    }


@pytest.mark.parametrize("algo", CASES)
def test_gradients_weights_and_targets_equal_stable_baselines3s(algo, monkeypatch):
    recorded, (kind, settings) = dict(np.load(DATA / f"sb3-{algo}.npz")), CASES[algo]
    config = ppo_db.configure(algo=algo, input_scaling="none", **AS_RECORDED | settings)
    agent, communicator = ppo_db.Agent(config, env_spec(config)), Communicator()
    rule = kind(agent, communicator)
    bursts = Bursts(agent, rule, ReplayRewards(agent, 1, communicator), communicator, lambda: None)
    noises = {name: tf.Variable(tf.zeros((16, 1))) for name in ("actions", "next_actions")}
    monkeypatch.setattr(Rows, "normal", lambda rows, name, *shape: noises[name].value())
    for name, weight in weights_of(agent, rule).items():
        weight.assign(recorded[f"before/{name}"])

    compared = set()
    for batch in (under("0/", recorded), under("1/", recorded)):
        for name, noise in noises.items():
            noise.assign(batch[f"noise/{name}"])
        before = first_moments(agent, rule)
        replay = SimpleNamespace(sample=lambda *_, batch=batch, **__: sample_of(batch, agent.spec))
        bursts.on_samples(replay, 1, np.random.default_rng(0), 1.0)
        after = first_moments(agent, rule)
        for name, gradient in under("gradient/", batch).items():
            assert relative_error(10 * (after[name] - 0.9 * before[name]), gradient) < 1e-4, name
            compared.add(name)
    assert compared == after.keys()
    for name, weight in weights_of(agent, rule).items():
        np.testing.assert_allclose(weight, recorded[f"after/{name}"], atol=2e-6, err_msg=name)
