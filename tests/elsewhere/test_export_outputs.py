"""The outputs of an ONNX file are named for what they hold, for every kind of policy."""

import gymnasium
import numpy as np
import onnxruntime
import pytest

import ppo_db
from ppo_db_envs import JointEnv
from tests.composite.teams import Cues
from tests.elsewhere.test_export import export, saved

exhaustive = pytest.mark.exhaustive
SQUASHED = ["action", "mean_before_tanh", "log_std_before_tanh"]


def exported(tmp_path, **settings):
    source = saved(tmp_path / "model.npz", **settings)
    assert export(source, tmp_path / "policy.onnx") == 0
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    names = [output.name for output in session.get_outputs()]
    return ppo_db.load_agent(source), lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"algo": "dqn"}, ["action", "q_values"]),
        pytest.param({"algo": "c51"}, ["action", "q_values"], marks=exhaustive),
        pytest.param({"algo": "acer"}, ["action", "logits"], marks=exhaustive),
    ],
    ids=str,
)
def test_values_are_not_called_logits(settings, names, tmp_path):
    _, run = exported(tmp_path, env="CartPole-v1", **settings)
    outputs = run({"observation": np.random.default_rng(0).normal(size=(20, 4)).astype(np.float32)})
    assert list(outputs) == names
    np.testing.assert_array_equal(outputs[names[1]].argmax(axis=1), outputs["action"])


@pytest.mark.parametrize(
    ("settings", "names", "to_action"),
    [
        ({"algo": "sac"}, SQUASHED, lambda draws: 2 * np.tanh(draws)),
        ({"algo": "ppo"}, ["action", "mean", "log_std"], lambda draws: draws),
        pytest.param({"squash": True}, SQUASHED, lambda draws: 2 * np.tanh(draws), marks=exhaustive),
        pytest.param({"algo": "td3"}, ["action"], None, marks=exhaustive),
    ],
    ids=["sac", "ppo", "squash", "td3"],
)
def test_sampling_as_the_manual_says_gives_the_agents_actions(settings, names, to_action, tmp_path):
    agent, run = exported(tmp_path, env="Pendulum-v1", **settings)
    seen = np.array([gymnasium.make("Pendulum-v1").reset(seed=seed)[0] for seed in range(5)])
    outputs = run({"observation": seen})
    assert list(outputs) == names
    if to_action:
        noise = np.random.default_rng(3).standard_normal((5, 1), np.float32)
        sampled = to_action(outputs[names[1]] + np.exp(outputs[names[2]]) * noise)
        np.testing.assert_allclose(sampled, agent.act(seen, np.random.default_rng(3)).actions, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "parameters"),
    [
        (
            {"algo": "mappo", "share_weights": False, "env_kwargs": {"unequal": True}},
            ["logits.same", "mean.other", "log_std.other"],
        ),
        pytest.param({"algo": "ippo", "share_weights": True}, ["logits.same", "logits.other"], marks=exhaustive),
        pytest.param({"algo": "ppo"}, ["logits"], marks=exhaustive),
    ],
    ids=str,
)
def test_a_teams_file_gives_each_agent_its_action(settings, parameters, tmp_path):
    agent, run = exported(tmp_path, env="tests.composite.teams:Cues", **settings)
    team, joint = (Cues(**settings.get("env_kwargs", {})) for _ in range(2))
    for seed in range(6):
        outputs = run({"observation": JointEnv(joint).reset(seed=seed)[0][None]})
        assert list(outputs) == ["action", *parameters, "action.same", "action.other"]
        for name, action in agent.predict(team.reset(seed=seed)[0], deterministic=True)[0].items():
            np.testing.assert_allclose(outputs[f"action.{name}"][0], action, atol=1e-6)
            assert team.action_space(name).contains(outputs[f"action.{name}"][0])
