"""One minibatch through each bonus, against numbers recorded from its authors' code."""

import json

import numpy as np
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.compute.engine import differentiate
from ppo_db.models.batch import Rows, Transitions
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec
from ppo_db_rollouts.frame_store import FrameStore
from tests.support import DATA, recorded_weight

RUNS = [(path, run) for path in sorted(DATA.glob("bonus-*.npz")) for run in range(len(np.load(path)["settings"]))]


def recorded_agent(case, frames, settings):
    spec = EnvSpec(ObservationSpec((84, 84, 4), frame_stack=4), ActionSpec(int(frames["num_actions"])))
    agent = ppo_db.Agent(ppo_db.configure(bonus=str(case["bonus_name"]), eager=True, **settings), spec)
    agent.scaling.fix(frames["observation_mean"], frames["observation_std"])
    weights = agent.named_weights()
    assert set(case["weight_names"]) == {name for name in weights if "bonus/" in name and "scaling/" not in name}
    for name, shape in zip(case["weight_names"], case["weight_shapes"], strict=True):
        weights[name].assign(recorded_weight(case["seed"], name, json.loads(shape)))
    if "frame_mean" in case:
        agent.bonus.scaling.mean.assign(np.float64(case["frame_mean"]))
        agent.bonus.scaling.variance.assign(np.float64(case["frame_variance"]))
    return agent


@pytest.mark.parametrize(("path", "run"), RUNS, ids=lambda value: getattr(value, "stem", value))
def test_bonus_parity(path, run, monkeypatch):
    case = dict(np.load(path))
    frames = np.load(DATA / str(case["frames_file"]))
    agent = recorded_agent(case, frames, json.loads(case["settings"][run]))

    def recorded_noise(batch, name, *shape):
        return tf.gather(np.float32(case[f"noise/{name}"]).reshape(-1, *shape), batch._rows)

    monkeypatch.setattr(Rows, "uniform", recorded_noise)
    store = FrameStore.of(agent.spec.observation, frames["observations"][:, :7])
    tensors = agent.to_device(store, frames["actions"][:, :6])
    agent.embed(tensors, np.int64(0))

    def loss():
        result = agent.bonus.loss(Transitions(agent.source(tensors, np.int64(0)), tf.range(48)))
        return result.total, {"loss": result.total, **result.terms}

    trained = {name: weight for name, weight in agent.named_weights().items() if weight.trainable}
    gradients, ours = differentiate(loss, list(trained.values()))
    norms = dict(zip(trained, map(np.linalg.norm, gradients), strict=True))
    ours["gradient_norms"] = [norms.get(name, 0.0) for name in case["weight_names"]]
    ours["bonus"] = agent.score_rollout(tensors, np.int64(0))

    expected = {key.partition("/")[2]: value for key, value in case.items() if key.startswith(f"run{run}/")}
    assert ours.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_allclose(ours[key], value, rtol=2e-3 if key == "gradient_norms" else 2e-5, err_msg=key)
