import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import ppo_db
from ppo_db.compute.engine import Engine
from ppo_db.learners.on_policy import optimizer
from ppo_db.models.patches import RepeatCheck
from tests.support import TINY_ATARI, assert_same_run, untimed_rows

# Workers make the survey a process of its own, and 128 observations are enough to look for repeats.
SURVEYED = TINY_ATARI | {"workers": 2, "nsteps_per_seg": 64, "nepochs": 1, "num_timesteps": 128, "quiet": True}
TRAINING = {"GradientStep._step_alone_graph", "BonusTraining._terms_graph"}
SCORING = {"Scorer._embed_graph", "Scorer._score_graph"}


def graphs_before_and_after_the_first_update(folder, monkeypatch, **settings):
    traced, step = [], ppo_db.PpoOptimizer.step

    def watched_step(self):
        traced.append(list(self.agent.engine.traced))
        row = step(self)
        traced.append(list(self.agent.engine.traced))
        return row

    with monkeypatch.context() as patch:
        patch.setattr(ppo_db.PpoOptimizer, "step", watched_step)
        ppo_db.train(folder, **SURVEYED | settings)
    return traced


@pytest.mark.parametrize(
    ("settings", "synchronous"), [({}, True), ({"skips_repeats": True}, True), ({"xla": True}, True), ({}, False)]
)
def test_tracing_gives_the_shapes_of_results_and_runs_nothing(settings, synchronous):
    calls, engine = tf.Variable(0.0), Engine(**settings)
    graph, rows = engine.compile(lambda rows: rows + calls.assign_add(1), xla=True), np.zeros(3, np.float32)
    tf.config.experimental.set_synchronous_execution(synchronous)
    try:
        assert engine.trace(graph, rows).shape == (3,)
        assert graph(rows).numpy().tolist() == [1, 1, 1]
    finally:
        tf.config.experimental.set_synchronous_execution(True)


@pytest.mark.skipif(tf.__version__.startswith("2.21."), reason="its graphs are optimised at their first call")
def test_tracing_goes_as_far_as_choosing_kernels():
    engine = Engine()
    without_a_kernel = engine.compile(tf.linalg.cholesky)
    with pytest.raises(tf.errors.OpError, match="Cholesky"):
        engine.trace(without_a_kernel, np.eye(2, dtype=np.float16))


@pytest.mark.parametrize(("skips_repeats", "rounds"), [(False, 0), (True, 1)])
def test_only_graphs_that_may_skip_repeats_are_optimised_in_one_round(monkeypatch, skips_repeats, rounds):
    def rounds_asked_for():
        config = tf.compat.v1.ConfigProto.FromString(context.context().function_call_options.config_proto_serialized)
        return config.graph_options.rewrite_options.meta_optimizer_iterations  # 0 is TensorFlow's default.

    seen, call = [], context.Context.call_function

    def noted(*arguments, **keywords):
        seen.append(rounds_asked_for())
        return call(*arguments, **keywords)

    monkeypatch.setattr(context.Context, "call_function", noted)
    engine = Engine(skips_repeats=skips_repeats)
    graph = engine.compile(tf.square)
    engine.trace(graph, np.float32(0))
    assert graph(np.float32(3)) == 9
    assert set(seen) == {rounds}
    assert rounds_asked_for() == 0


@pytest.mark.parametrize("settings", [{}, {"pixel_noise": True, "bonus": "rnd", "recurrent": True}])
def test_the_first_update_finds_its_graphs_traced_and_computes_the_same(tmp_path, monkeypatch, settings):
    before, after = graphs_before_and_after_the_first_update(tmp_path / "ahead", monkeypatch, **settings)
    assert set(before) >= TRAINING | SCORING | {"PolicyActor._compile.<locals>.decide_graph"}
    assert len(after) == len(set(after))

    monkeypatch.setattr(optimizer, "trace_update", lambda *arguments: None)
    ppo_db.train(tmp_path / "plain", **SURVEYED | settings)
    assert_same_run(tmp_path / "ahead", tmp_path / "plain")


def test_play_that_does_not_repeat_gets_dense_graphs_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(RepeatCheck, "finds_many", lambda self, store: not store.frames.any())
    _, after = graphs_before_and_after_the_first_update(tmp_path / "guessed", monkeypatch, bonus="none")
    assert after.count("GradientStep._step_alone_graph") == 2

    ppo_db.train(tmp_path / "dense", **SURVEYED, bonus="none", skip_repeats=False)
    assert untimed_rows(tmp_path / "guessed/progress.csv") == untimed_rows(tmp_path / "dense/progress.csv")


def test_a_plug_in_is_first_traced_for_training_on_real_play(tmp_path, monkeypatch):
    bonus = "examples.autoencoder_bonus:AutoencoderBonus"
    before, after = graphs_before_and_after_the_first_update(tmp_path, monkeypatch, bonus=bonus)
    assert not set(before) & TRAINING
    assert set(after) >= TRAINING
