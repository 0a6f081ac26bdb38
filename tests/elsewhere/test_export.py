"""An exported policy acts as `predict` does, and an exported folder serves as its run does."""

import dataclasses
import json
import shutil
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from gymnasium import spaces

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.environment import env_factory, env_spec
from ppo_db.config.trust import as_own, remember
from ppo_db.export import graph
from ppo_db.models.policies import MlpPolicy
from ppo_db.storage.model import SavedModel
from ppo_db_envs.gymnasium.spaces import leaves, value_at
from tests.release.folders import STORED_RUNS
from tests.support import TINY_CARTPOLE, fresh_weights, run
from tests.toys import AnySpaces


def saved(path, **settings):
    """A model file with random weights and input scaling, in which no layer is near 0."""
    config = as_own(ppo_db.configure(**{"bonus": "none"} | settings))
    remember(config)
    agent = ppo_db.Agent(config, env_spec(config, settings["env"]))
    fresh_weights(agent)
    shape = agent.spec.observation.shape
    agent.scaling.fix(np.random.default_rng(0).random(shape), 100 if agent.spec.observation.has_images else 0.7)
    SavedModel(config, agent.spec, config.num_timesteps, agent.get_state()).write(path)
    return path


def export(source, out, *flags):
    return main(["export", str(source), "--out", str(out), *flags])


def assert_acts_as_predict(file, agent, env, steps=12):
    session, memory = onnxruntime.InferenceSession(file), None
    inputs = {"memory": np.zeros((1, agent.actor.memory_width), np.float32)} if agent.actor.memory_width else {}
    observation, _ = env.reset(seed=0)
    for _ in range(steps):
        for path, space in leaves(env.observation_space):
            inputs[".".join(["observation", *map(str, path)])] = np.array([value_at(observation, path)], space.dtype)
        exported, *carried = session.run(["action", "next_memory"][: 1 + ("memory" in inputs)], inputs)
        action, memory = agent.predict(observation, memory, deterministic=True)
        np.testing.assert_allclose(exported[0], action, rtol=1e-5, atol=1e-6)
        assert (exported.shape[1:], exported.dtype) == (env.action_space.shape, env.action_space.dtype)
        if carried:
            np.testing.assert_allclose(carried[0], memory, atol=1e-5)
            inputs["memory"] = carried[0]
        observation, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            observation, _ = env.reset()


SPACES = {
    "dict": (
        spaces.Dict(
            {
                "a cell": spaces.Discrete(4, start=-2),
                "camera": spaces.Box(0, 255, (2, 36, 40), np.uint8),
                "pair": spaces.Tuple(
                    [spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), spaces.Box(-3, 3, (2, 2), float)]
                ),
                "switches": spaces.MultiBinary(3),
            }
        ),
        spaces.MultiDiscrete([[2, 4], [3, 3]], start=[[5, -1], [0, 1]]),
    ),
    "continuous": (
        spaces.Box(-9, 9, (3,)),
        spaces.Box(np.array([[15, -np.inf, 0]]), np.array([[27, 1, np.inf]]), dtype=float),
    ),
    "clipped": (spaces.Box(-9, 9, (3,)), spaces.Box(-0.01, 0.01, (4,))),
    "shifted": (spaces.Discrete(7, start=3), spaces.Discrete(5, start=-2)),
    "binary": (spaces.MultiBinary((2, 2)), spaces.MultiBinary((3, 1))),
}


@pytest.mark.parametrize("name", SPACES)
def test_the_file_takes_and_gives_the_envs_own_forms(name, tmp_path):
    def factory():
        return AnySpaces(*SPACES[name])

    source = saved(tmp_path / "model.npz", env=factory, scale_actions=name != "clipped")
    assert export(source, tmp_path / "policy.onnx") == 0
    assert_acts_as_predict(tmp_path / "policy.onnx", ppo_db.load_agent(source), factory())


def test_an_atari_policy_from_bfloat16_is_exported_in_float32(tmp_path, capsys):
    source = saved(tmp_path / "model.npz", env="Breakout", precision="bfloat16", network="nature", hidden=16)
    assert export(source, tmp_path / "policy.onnx") == 0
    assert "input observation: uint8 [batch, 84, 84, 4]" in (said := capsys.readouterr().out) and "In bfloat16" in said
    agent = ppo_db.load_agent(source)
    assert_acts_as_predict(tmp_path / "policy.onnx", agent, env_factory(agent.config)(), steps=4)


def test_a_stored_gru_runs_with_neither_tensorflow_nor_this_package(tmp_path):
    file, agent = tmp_path / "new/policy.onnx", ppo_db.load_agent(STORED_RUNS / "gru")
    assert export(STORED_RUNS / "gru", file) == 0
    assert_acts_as_predict(file, agent, env_factory(agent.config)(), steps=40)
    program = f"""
import sys
sys.modules["tensorflow"] = sys.modules["ppo_db"] = None
import onnxruntime
inputs = {{"observation": [[0.1] * {agent.spec.observation.shape[0]}], "memory": [[0.0] * 64]}}
print(onnxruntime.InferenceSession(sys.argv[1]).run(["logits"], inputs)[0].tolist())
"""
    logits = json.loads(run(sys.executable, "-c", program, file).stdout)
    np.testing.assert_allclose(logits, agent.logits(np.full((1, *agent.spec.observation.shape), 0.1)), atol=1e-6)


def with_body(monkeypatch, body):
    monkeypatch.setattr(MlpPolicy, "_body", lambda policy, observations: body(observations))


def test_any_network_of_tensorflow_ops_is_converted(tmp_path, monkeypatch):
    table = tf.constant(np.random.default_rng(0).normal(size=(4, 200)), tf.float32)
    activations = (tf.nn.elu, tf.nn.gelu, tf.nn.silu, tf.nn.leaky_relu, tf.nn.relu)
    with_body(monkeypatch, lambda inputs: sum(activation(inputs @ table) for activation in activations)[:, :4])
    source = saved(tmp_path / "model.npz", env="CartPole-v1")
    assert export(source, tmp_path / "policy.onnx") == 0
    agent = ppo_db.load_agent(source)
    assert_acts_as_predict(tmp_path / "policy.onnx", agent, env_factory(agent.config)())


def test_a_network_that_reads_its_batch_size_needs_a_fixed_one(tmp_path, monkeypatch, capsys):
    with_body(monkeypatch, lambda inputs: inputs + tf.ones((inputs.shape[0], 1)))
    assert export(STORED_RUNS / "ppo", tmp_path / "policy.onnx") == 2
    assert "add --batch 1" in capsys.readouterr().err
    assert export(STORED_RUNS / "ppo", tmp_path / "policy.onnx", "--batch", "1") == 0
    assert "input observation: float32 [1, 4]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fault", "message"),
    [("op", "uses Digamma, which ONNX lacks"), ("_encoded", "in its logits"), ("_decoded", "where the agent takes")],
)
def test_a_faulty_export_leaves_the_old_file(fault, message, tmp_path, monkeypatch, capsys):
    if fault == "op":
        with_body(monkeypatch, tf.math.digamma)
    else:
        sound = getattr(graph, fault)
        monkeypatch.setattr(graph, fault, lambda *arguments: sound(*arguments) + 1)
    (tmp_path / "policy.onnx").write_text("old")
    assert export(STORED_RUNS / "ppo", tmp_path / "policy.onnx", "--overwrite") == 2
    assert message in capsys.readouterr().err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("policy.onnx", "old")]


def test_a_folder_serves_eval_load_agent_and_init_from(tmp_path, capsys):
    folder = tmp_path / "shared/agent"
    assert export(STORED_RUNS / "ppo", folder, "--episodes", "3", "--seed", "5") == 0
    assert {file.name for file in folder.parent.rglob("*")} == {
        *("agent", "README.md", "model.npz", "run.json", "score.json", "settings.toml")
    }
    score, card = json.loads((folder / "score.json").read_text()), (folder / "README.md").read_text()
    assert f"Mean score {np.mean(score['scores']):.2f}" in card and "ppo-db eval DIR --episodes 3 --seed 5\n" in card
    capsys.readouterr()
    assert main(["eval", str(folder), "--episodes", "3", "--seed", "5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"] == score["scores"]

    weights = SavedModel.read(STORED_RUNS / "ppo").weights
    np.testing.assert_equal(ppo_db.load_agent(folder).get_state(), weights)
    settings = {"config": folder / "settings.toml", "seed": 7, "lr": 1e-9, "num_timesteps": 1, "eager": True}
    child = ppo_db.train(tmp_path / "child", **settings, init_from=folder)
    kernel = "policy/logits/kernel"
    np.testing.assert_allclose(SavedModel.read(child.folder).weights[kernel], weights[kernel], atol=1e-6)
    with pytest.raises(ppo_db.UsageError):
        ppo_db.train(folder, resume=True, **TINY_CARTPOLE)
    np.testing.assert_equal(SavedModel.read(folder).weights, weights)


def test_a_folder_tells_nothing_of_the_machine_and_keeps_text_as_text(tmp_path):
    keywords = {"fault": "`` <b>x</b>\n# [y](z)", "trigger": str(tmp_path / "my files/absent")}
    notes = {"init_from": str(tmp_path / "parent"), "comments": "on my-node", "callback": "my-node:f"}
    source = saved(tmp_path / "model.npz", env="tests.toys:Faulty-v0", env_kwargs=keywords, **notes)
    assert export(source, tmp_path / "out", "--episodes", "1") == 0
    for file in (tmp_path / "out").iterdir():
        assert tmp_path.name.encode() not in file.read_bytes() and b"-node" not in file.read_bytes()
    assert SavedModel.read(tmp_path / "out").config.env_kwargs == keywords | {"trigger": "absent"}
    card = (tmp_path / "out/README.md").read_text()
    assert "- Environment arguments: ``` {'fault': '`` <b>x</b>\\n# [y](z)', 'trigger': 'absent'} ```\n" in card
    assert "Paths in `env_kwargs` are shortened" in card and "weights of an earlier run" in card


def test_the_folder_of_a_factorys_run_says_that_it_has_no_score(tmp_path):
    def factory():
        return gymnasium.make("tests.toys:Faulty-v0", fault="nan", trigger=str(tmp_path / "absent"))

    assert export(saved(tmp_path / "model.npz", env=factory), tmp_path / "out") == 0
    card = (tmp_path / "out/README.md").read_text()
    assert "Not measured" in card and "`Faulty-v0(fault='nan', trigger='absent')`" in card


@pytest.mark.parametrize("out", ["policy.onnx", "folder"])
def test_code_inside_the_run_needs_trust(out, tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(STORED_RUNS / "ppo", tmp_path / "run")
    module = f"strangers_{out[0]}"
    (folder / f"{module}.py").write_text("print('imported')")
    model = SavedModel.read(folder)
    config = model.config.model_copy(update={"env": f"{module}:{model.config.env}"})
    dataclasses.replace(model, config=config).write(folder / "model.npz")
    monkeypatch.syspath_prepend(folder)
    assert export(folder, tmp_path / out) == 2
    assert "add --trust" in capsys.readouterr().err and module not in sys.modules
    assert export(folder, tmp_path / out, "--trust") == 0
    assert "imported" in capsys.readouterr().out


def test_bad_input_is_refused_before_tensorflow_loads(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/mine").write_text("kept")
    cases = {
        "already exists": [STORED_RUNS / "ppo", "--out", "taken"],
        "cannot write": [STORED_RUNS / "ppo", "--out", "taken/mine/below"],
        "End --out in .onnx for a file": [STORED_RUNS / "ppo", "--out", "policy.pt"],
        "is not a ppo-db run": ["taken", "--out", "new"],
        "has no policy to export": [STORED_RUNS / "random", "--out", "policy.onnx"],
        "--seed is for a folder's score": [STORED_RUNS / "ppo", "--out", "policy.onnx", "--seed", "0"],
        'In your ppo-db checkout, run: pip install ".[onnx]"': [STORED_RUNS / "ppo", "--out", "policy.onnx"],
    }
    program = """
import json, sys
from ppo_db.cli.main import main
sys.modules["tensorflow"] = None
*cases, without_extra = json.loads(sys.argv[1])
statuses = [main(["export", *case]) for case in cases]
sys.modules["tf2onnx"] = None
print([*statuses, main(["export", *without_extra])])
"""
    result = run(sys.executable, "-c", program, json.dumps(list(cases.values()), default=str), cwd=tmp_path)
    assert json.loads(result.stdout) == [2] * len(cases)
    for message, line in zip(cases, result.stderr.splitlines(), strict=True):
        assert message in line
    assert [path.name for path in tmp_path.rglob("*")] == ["taken", "mine"]
