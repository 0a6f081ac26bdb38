"""Action masks, from the env to the export. The envs raise an error at any illegal action, random play included."""

import json
from types import SimpleNamespace

import gymnasium
import minari
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.cli.main import main
from ppo_db.compute.communicator import Communicator
from ppo_db.config.environment import env_spec
from ppo_db.jobs.request import checked_request
from ppo_db.learners.off_policy.advantage_learning import AdvantageLearning
from ppo_db.learners.off_policy.c51 import CategoricalQLearning
from ppo_db.learners.off_policy.q_learning import QLearning
from ppo_db.migrations import migrate_settings
from ppo_db.models.distributions import distribution_type, only_legal
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec
from tests.masked_envs import Cells, CellsForTwo
from tests.support import TINY_CARTPOLE, TINY_REPLAY, assert_same_run, flags, read_rows, rewound

CELLS, QUICK = "tests.masked_envs:Cells-v0", {"hidden": "8", "eager": True, "num_timesteps": 64}
ON_POLICY = TINY_CARTPOLE | QUICK | {"env": CELLS, "nepochs": 1, "nminibatches": 1}
REPLAY = TINY_REPLAY | QUICK | {"env": CELLS, "num_timesteps": 32, "replay_ratio": 0.125, "replay_size": 32}
IN_INFO = {"env_kwargs": {"where": "info"}}


def repeat(settings):
    return pytest.param(settings, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(
    "settings",
    [
        ON_POLICY | {"bonus": "rnd", "warmup_steps": 4, "env_kwargs": {"form": "bool"}},
        ON_POLICY | {"algo": "trpo", "cg_iterations": 2, "env_kwargs": {"form": "discrete"}},
        ON_POLICY | {"algo": "random", "env": "tests.masked_envs:Dials-v0"},
        ON_POLICY | {"env": "tests.masked_envs:Dials-v0", "input_scaling": "fixed"},
        ON_POLICY | {"algo": "mappo", "env": "tests.masked_envs:tic_tac_toe"},
        ON_POLICY | {"algo": "ppo", "env": "tests.masked_envs:CellsForTwo"},
        REPLAY | {"algo": "pal", "env_kwargs": {"form": "float"}},
        *(repeat(ON_POLICY | IN_INFO | {"algo": algo}) for algo in ("a2c", "a3c", "vpg", "npg")),
        *(repeat(REPLAY | IN_INFO | {"algo": algo}) for algo in ("dqn", "double-dqn", "al", "c51", "pcl")),
        repeat(TINY_CARTPOLE | {"env": CELLS, "num_timesteps": 64, "recurrent": True, "nsegs_per_env": 2}),
        repeat(ON_POLICY | {"opponent": 0.5, "critic_tau": 0.5, "look_ahead": 0.1, "workers": 1}),
        repeat(ON_POLICY | {"algo": "ppo", "env": "tests.masked_envs:tic_tac_toe"}),
        repeat(ON_POLICY | {"algo": "ippo", "env": "tests.masked_envs:CellsForTwo", "share_weights": False}),
        repeat({"env": CELLS, "algo": "nstep-q", "num_timesteps": 80, "nsegs_per_env": 1, "scaling_steps": 20}),
    ],
    ids=lambda settings: f"{settings.get('algo', 'ppo')} {settings['env'].rpartition(':')[2]}",
)
def test_no_illegal_action_is_taken_in_training_or_evaluation(settings, tmp_path):
    run = ppo_db.train(tmp_path, **settings, eval_every=1, eval_episodes=2).folder
    rows = read_rows(run / "progress.csv")
    assert float(rows[-1]["epcount"]) >= 4 and len(read_rows(run / "eval.csv")) == len(rows)
    assert all(abs(float(value)) < 1e3 for name, value in rows[-1].items() if name.startswith("opt_") and value)


def test_probabilities_entropy_and_kl_are_those_of_the_legal_options():
    spec = ActionSpec(5, choices=(2, 3), mask=(0, 1, 2, 3, 4))
    masks = tf.constant([[0, 1, 1, 0, 1], [0, 0, 0, 0, 0]], tf.float32)
    logits = tf.Variable(np.log(np.float32([[9, 1, 1, 9, 3]] * 2)))
    with tf.GradientTape() as tape:
        ours, uniform = (distribution_type(spec)(only_legal(spec, masks, own)) for own in (logits, 0 * logits))
        log_probs = ours.log_prob(tf.constant([[1, 2], [0, 0]]))
    assert np.exp(log_probs) == pytest.approx([0.75, 1])
    assert ours.entropy().numpy() == pytest.approx([0.562335, 0], abs=1e-6)
    assert ours.kl(uniform).numpy() == pytest.approx([0.130812, 0], abs=1e-6)
    np.testing.assert_allclose(tape.gradient(log_probs, logits), [[0, 0, -0.25, 0, 0.25], [0] * 5], atol=1e-6)
    assert ours.sample(tf.constant([[30.0, 0, 0, 30, 0], [0, 30, 0, 0, 30]])).numpy().tolist() == [[1, 2], [0, 0]]


def q_rule(kind, online, target, **settings):
    """A rule for three actions, whose observation is its mask, and whose networks give these constant outputs."""
    agent = ppo_db.Agent(
        ppo_db.configure(env=CELLS, **settings), EnvSpec(ObservationSpec((3,)), ActionSpec(3, mask=(0, 1, 2)))
    )
    rule = kind(agent, Communicator())
    agent.policy.q, rule.target.q = (
        lambda _: tf.constant([online], "float32"),
        lambda _: tf.constant([target], "float32"),
    )
    outcomes = SimpleNamespace(window_returns=tf.constant([1.0]), window_discounts=tf.constant([0.5]))
    seen = SimpleNamespace(scaled=tf.constant([[1.0, 1, 0]]))
    return rule, SimpleNamespace(observations=seen, actions=[0], targets=outcomes, size=1)


@pytest.mark.parametrize(
    ("kind", "settings", "next_mask", "expected"),
    [
        (QLearning, {"algo": "dqn"}, [1, 1, 0], 1 + 0.5 * 4),
        (QLearning, {"algo": "dqn"}, [0, 0, 0], 1 + 0.5 * 2),
        (QLearning, {"algo": "double-dqn"}, [1, 1, 0], 1 + 0.5 * 2),
        (AdvantageLearning, {"algo": "al", "action_gap": 0.25}, [1, 1, 0], 1 + 0.5 * 4 - 0.25 * 2),
        (AdvantageLearning, {"algo": "pal", "action_gap": 0.25}, [1, 0, 0], 1 + 0.5 * 2),
        (AdvantageLearning, {"algo": "pal", "action_gap": 0.25}, [0, 1, 0], 1 + 0.5 * 4 - 0.25 * 2),
    ],
)
def test_q_targets_take_the_best_legal_action(kind, settings, next_mask, expected):
    rule, steps = q_rule(kind, [5, 1, 9], [2, 4, 8], **settings)
    reached = tf.constant([next_mask], tf.float32)
    assert rule.targets(steps, reached, rule.target.q(reached)).numpy().tolist() == [expected]


def test_c51_takes_the_best_legal_action():
    certain = (99 * np.eye(3)).ravel().tolist()  # Action a is sure to return 2a.
    rule, steps = q_rule(CategoricalQLearning, certain, certain, algo="c51", atoms=3, v_min=0, v_max=4)
    assert rule.loss(steps, tf.constant([[1.0, 1, 0]]))[1]["opt_q"].numpy() == pytest.approx(1 + 0.5 * 2)


@pytest.mark.parametrize("settings", [{"algo": "random"}, {"algo": "dqn", "final_epsilon": 1.0}], ids=str)
def test_random_actions_are_uniform_over_the_legal_ones(settings):
    config = ppo_db.configure(env=CELLS, **settings)
    agent = ppo_db.Agent(config, env_spec(config))
    actions = agent.act(np.tile([3, 1, 0, 1, 1], (3000, 1)), np.random.default_rng(0)).actions
    assert np.bincount(actions) / 3000 == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.04) and 1 not in actions


@pytest.fixture(scope="module")
def run_with_info(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("run"), **ON_POLICY | IN_INFO, checkpoint_every=1).folder


def test_a_masked_run_resumes_exactly(run_with_info, tmp_path):
    ppo_db.train(rewound(run_with_info, tmp_path / "broken"), resume=True)
    assert_same_run(run_with_info, tmp_path / "broken")


def test_predict_and_the_onnx_file_take_the_mask_of_the_info(run_with_info, tmp_path):
    assert main(["export", str(run_with_info), "--out", str(tmp_path / "policy.onnx")]) == 0
    agent, session = ppo_db.load_agent(run_with_info), onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    observation, masks = np.float32([1]), np.eye(4, dtype=np.int8)
    assert [agent.predict(observation, info={"action_mask": mask})[0] for mask in masks] == [0, 1, 2, 3]
    actions, logits = session.run(["action", "logits"], {"observation": [observation] * 4, "action_mask": masks})
    assert actions.tolist() == [0, 1, 2, 3] and np.array_equal(tf.nn.softmax(logits), masks)
    with pytest.raises(ppo_db.UsageError, match=r"Pass that to predict, as info="):
        agent.predict(observation)


def test_a_team_predicts_and_exports_with_the_masks_of_its_infos(tmp_path):
    run = ppo_db.train(tmp_path / "run", **ON_POLICY | {"env": "tests.masked_envs:CellsForTwo"}, algo="ippo")
    agent, env = ppo_db.load_agent(run), CellsForTwo()
    observations, infos = env.reset(seed=0)
    for _ in range(3):
        observations, _, terminated, _, infos = env.step(agent.predict(observations, info=infos)[0])
    assert terminated["careful"] and main(["export", str(run.folder), "--out", str(tmp_path / "team.onnx")]) == 0


def test_a_masked_agent_is_filmed_recorded_and_cloned(run_with_info, tmp_path, capsys):
    run, demos = str(run_with_info), tmp_path / "demos"
    assert main(["eval", run, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lengths"] == [3] * 10
    assert main(["video", run, "--out", str(tmp_path / "a.gif")]) == main(["record", run, "--out", str(demos)]) == 0
    episode = minari.MinariDataset(demos / "data")[0]
    assert episode.observations.tolist() == [[3], [2], [1], [0]]
    assert episode.infos["action_mask"].sum(axis=1)[:3].tolist() == [3, 2, 1]
    cloning = {"algo": "bc", "batch_size": 8, "rounds_per_update": 1, "num_timesteps": 8, "eager": True}
    clone = ppo_db.train(tmp_path / "clone", env=CELLS, **IN_INFO, **cloning, demos=demos).folder
    # A new policy is nearly uniform over 3, 2 or 1 legal actions, where one without a mask would have ln 4.
    assert float(read_rows(clone / "progress.csv")[0]["opt_cloning_loss"]) < np.log(3) + 0.05


@pytest.mark.parametrize(
    ("where", "message"),
    [("observation", "takes an action that its mask forbids"), ("info", r"which the infos of .* lack")],
)
def test_a_dataset_that_was_played_without_the_mask_is_refused(where, message, tmp_path):
    env = {"env": CELLS, "env_kwargs": {"where": where, "strict": False}}
    run = ppo_db.train(tmp_path / "run", **ON_POLICY | env, algo="random", action_mask="none").folder
    assert main(["record", str(run), "--out", str(tmp_path / "demos")]) == 0
    with pytest.raises(ppo_db.UsageError, match=message):
        checked_request(None, None, env | {"algo": "bc", "demos": tmp_path / "demos"})


def test_weights_that_were_trained_without_the_mask_keep_their_meaning(tmp_path):
    stored = ppo_db.configure(env="Taxi-v4").stored()
    assert stored.pop("action_mask") == "info"
    assert ppo_db.Config.from_stored(migrate_settings(stored, "config.toml")).action_mask == "none"
    taxi = ON_POLICY | {"env": "Taxi-v4"}
    parent = ppo_db.train(tmp_path, **taxi, action_mask="none")
    assert ppo_db.load_agent(parent).predict(gymnasium.make("Taxi-v4").reset(seed=0)[0])[0] in range(6)
    child = checked_request(None, None, taxi | {"init_from": parent.folder})
    assert child.config.action_mask == "none" and "trained without it" in child.warnings[0]


def test_a_loop_of_your_own_cannot_lose_the_mask():
    config = ppo_db.configure(**ON_POLICY | {"env": Cells})
    with ppo_db.ShmemVecEnv(Cells, 2, workers=1) as envs, pytest.raises(ppo_db.UsageError, match="make_envs"):
        agent = ppo_db.Agent(config, envs.spec)
        ppo_db.PpoOptimizer(agent, ppo_db.Rollout(envs, agent.actor, 4))


def test_a_standalone_bonus_takes_the_envs_own_observations():
    assert ppo_db.make_bonus("count", "Taxi-v4", 1)._agent.spec.observation.shape == (500,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "acer"}, "has an action mask, which acer cannot keep to. Use --algo ppo"),
        ({"algo": "hierarchical-ppo", "position": 0}, "which hierarchical-ppo cannot keep to"),
        ({"wrapper": "FlattenObservation"}, "Leave out any wrapper that drops it"),
        ({"wrapper": "FrameStackObservation(stack_size=2)"}, "has 8 entries, but its actions have 4 options"),
        ({"wrapper": "tests.masked_envs:DropsInfo", "env_kwargs": '{"where": "info"}'}, "no wrapper may drop"),
        ({"env_kwargs": '{"where": "steps", "strict": false}'}, "must give a mask at every reset and step"),
        ({"env": "Pendulum-v1", "action_mask": "info"}, "continuous actions cannot be masked"),
    ],
    ids=str,
)
def test_a_mask_that_cannot_be_kept_is_refused(settings, message, tmp_path, capsys):
    assert main(["train", *flags(**{"env": CELLS, "out": tmp_path / "run"} | settings)]) == 2
    error = capsys.readouterr().err
    assert message in error and "--action_mask none" in error
