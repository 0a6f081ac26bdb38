"""Two whole updates through the product's classes, against numbers recorded from the authors' code."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import ppo_db
from ppo_db.learners.common.gradient_step import GradientStep
from ppo_db.models.batch import Rows
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.frame_store import FrameStore
from tests.support import DATA, recorded_draw, recorded_weight, relative_error

CASES = sorted(DATA.glob("parity-*.npz"))
ENVS, STEPS = 8, 6
TOLERANCES = (2e-4, 2e-3)
STEP_METRICS = {
    "policy_loss": "opt_pg",
    "value_loss": "opt_vf",
    "entropy": "opt_ent",
    "approx_kl": "opt_approxkl",
    "clip_fraction": "opt_clipfrac",
    "db_loss": "DB_Loss",
    "kl_loss": "DB_KLLoss",
    "prediction_loss": "DB_L2Loss",
    "contrastive_loss": "DB_NCELoss",
}


class Replay:
    """Feeds a recorded case to a PpoOptimizer in the place of a Rollout, and notes what it computes."""

    envs = SimpleNamespace(num_envs=ENVS)

    def __init__(self, path, monkeypatch, **settings):
        self.case = case = dict(np.load(path))
        settings = {
            "preset": "paper",
            "envs_per_process": ENVS,
            "nsteps_per_seg": STEPS,
            "nminibatches": 1,
            "shuffle": "none",
            "loss_kl_weight": float(case["kl_weight"]),
            "loss_nce_weight": float(case["contrastive_weight"]),
            "ext_coeff": float(case["extrinsic_weight"]),
            "use_news": bool(case["episodic"]),
        } | settings
        spec = EnvSpec(ObservationSpec((84, 84, 4), frame_stack=4), ActionSpec(int(case["num_actions"])))
        self.agent = ppo_db.Agent(ppo_db.configure(**settings), spec)
        self.agent.scaling.fix(case["observation_mean"], case["observation_std"])
        self.initial = {
            name.replace("db/", "bonus/"): recorded_weight(case["seed"], name, json.loads(shape))
            for name, shape in zip(case["weight_names"], case["weight_shapes"], strict=True)
        }
        scaling = {name: value for name, value in self.agent.get_state().items() if name.startswith("scaling/")}
        assert self.agent.get_state().keys() == self.initial.keys() | scaling.keys()
        self.agent.set_state(self.initial | scaling)
        self.optimizer = ppo_db.PpoOptimizer(self.agent, self)
        self.listen(monkeypatch)

    def listen(self, monkeypatch):
        import tensorflow as tf

        estimate, step = self.optimizer.rewards.estimate, GradientStep.__call__

        def recorded_noise(batch, name, width):
            return tf.gather(
                np.float32(recorded_draw(self.case["seed"], name, (ENVS, STEPS, width))).reshape(-1, width), batch._rows
            )

        def noting_estimate(trajectory, bonus):
            estimates = estimate(trajectory, bonus)
            self.seen |= {"bonus": bonus, "returns": estimates.returns[..., 0], "advantages": estimates.advantages}
            return estimates

        def noting_step(gradient_step, minibatch):
            # Each step adds a tenth of its gradient to nine tenths of Adam's first moment.
            moments = gradient_step.adam.first
            before = {name: moment.numpy() for name, moment in moments.items()}
            metrics = step(gradient_step, minibatch)
            norms = {name: 10 * np.linalg.norm(moments[name].numpy() - 0.9 * before[name]) for name in moments}
            self.seen.setdefault("gradient_norms", []).append([norms.get(name, 0.0) for name in self.initial])
            for key, column in STEP_METRICS.items():
                self.seen.setdefault(key, []).append(metrics[column])
            return metrics

        monkeypatch.setattr(Rows, "normal", recorded_noise)
        monkeypatch.setattr(self.optimizer.rewards, "estimate", noting_estimate)
        monkeypatch.setattr(GradientStep, "__call__", noting_step)

    def collect(self, rng, on_step):
        first = self.optimizer.updates * STEPS
        observations = self.case["observations"][:, first : first + STEPS + 1]
        actions = self.case["actions"][:, first : first + STEPS]
        flat = observations.reshape(-1, 84, 84, 4)
        logits = self.agent.logits(flat).reshape(ENVS, STEPS + 1, -1)[:, :-1]
        values = self.agent.act(flat).values.reshape(ENVS, STEPS + 1, 1)
        log_probs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
        self.seen = {"logits": logits, "values": values[:, :-1, 0], "last_values": values[:, -1, 0]}
        starts = self.case["episode_starts"][:, first : first + STEPS + 1]
        return Trajectory(
            store=FrameStore.of(self.agent.spec.observation, observations),
            actions=actions,
            log_probs=np.take_along_axis(log_probs, actions[..., None], axis=-1)[..., 0],
            values=values,
            game_rewards=self.case["game_rewards"][:, first : first + STEPS],
            starts=starts,
            final_observations=observations[:, 1:][starts[:, 1:]],  # The authors' code keeps no others.
            end_values=np.zeros((ENVS, STEPS, 1)),
            memory=np.zeros((ENVS, STEPS, 0)),
        )

    def update(self):
        self.row = self.optimizer.step()
        now = self.agent.get_state()
        changes = [np.linalg.norm(now[name] - weight) for name, weight in self.initial.items()]
        return self.seen | {"reward_scale": self.row["reward_scale"], "weight_change_norms": changes}


def assert_parity(replay):
    for update, tolerance in enumerate(TOLERANCES):
        ours = replay.update()
        expected = {key.partition("/")[2]: value for key, value in replay.case.items() if f"update{update}/" in key}
        assert ours.keys() == expected.keys()
        np.testing.assert_allclose(ours.pop("clip_fraction"), expected["clip_fraction"], rtol=0, atol=1 / 48 + 1e-6)
        errors = {key: relative_error(value, expected[key]) for key, value in ours.items()}
        print(f"update {update}: largest relative error {max(errors.values()):.1e}")
        assert not {key: error for key, error in errors.items() if not error <= tolerance}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_parity(path, monkeypatch):
    assert_parity(Replay(path, monkeypatch))


@pytest.mark.parametrize("settings", [{"slice_size": 11}, {"xla": True}, {"eager": True}], ids=str)
def test_parity_however_the_step_is_computed(settings, monkeypatch):
    assert_parity(Replay(DATA / "parity-breakout.npz", monkeypatch, **settings))


def test_parity_with_each_distinct_patch_computed_once(monkeypatch):
    # The recorded rollout is too short to judge.
    monkeypatch.setattr("ppo_db.models.patches.RepeatCheck.finds_many", lambda *_: True)
    replay = Replay(DATA / "parity-breakout.npz", monkeypatch)
    assert replay.agent.engine.skips_repeats
    assert_parity(replay)


@pytest.mark.usefixtures("quick_bfloat16")
def test_bfloat16_follows_the_original_within_its_own_rounding_and_keeps_float32_weights(monkeypatch):
    replay = Replay(DATA / "parity-breakout.npz", monkeypatch, precision="bfloat16")
    ours = replay.update()
    followed = ("logits", "values", "bonus", "advantages", "db_loss", "gradient_norms", "weight_change_norms")
    errors = {key: relative_error(ours[key], replay.case[f"update0/{key}"]) for key in followed}
    # One rounding to bfloat16 costs up to 2⁻⁸, and a result lies behind about a dozen.
    assert not {key: error for key, error in errors.items() if not error <= 12 * 2**-8}
    assert max(errors.values()) > TOLERANCES[0], "nothing was computed in bfloat16"
    kept = replay.agent.trainable_weights() + list(replay.optimizer.rule.optimisers.adam.second.values())
    assert {weight.dtype.name for weight in kept} == {"float32"}


def test_clipping_limits_the_bottlenecks_gradients_alone(monkeypatch):
    replay = Replay(DATA / "parity-breakout.npz", monkeypatch, preset="", nepochs=1)
    replay.update()
    # After one step, Adam's first moment is a tenth of the gradient that it was given.
    moments = replay.optimizer.rule.optimisers.adam.first
    applied = {
        part: 10 * np.linalg.norm([np.linalg.norm(moments[name]) for name in moments if name.startswith(part)])
        for part in ("bonus", "policy")
    }
    assert replay.row["bonus_grad_norm"] == pytest.approx(241, abs=0.5)
    assert applied["bonus"] == pytest.approx(50, rel=1e-4)
    assert applied["policy"] == pytest.approx(replay.row["policy_grad_norm"], rel=1e-4)
