import pytest

import ppo_db
from ppo_db.learners.on_policy import optimizer
from tests.support import TINY_ATARI, assert_same_run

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


@pytest.mark.parametrize("settings", [{}, {"pixel_noise": True, "bonus": "rnd", "recurrent": True}])
def test_the_first_update_finds_its_graphs_traced_and_computes_the_same(tmp_path, monkeypatch, settings):
    before, after = graphs_before_and_after_the_first_update(tmp_path / "ahead", monkeypatch, **settings)
    assert set(before) >= TRAINING | SCORING
    assert len(after) == len(set(after))

    monkeypatch.setattr(optimizer, "trace_update", lambda *arguments: None)
    ppo_db.train(tmp_path / "plain", **SURVEYED | settings)
    assert_same_run(tmp_path / "ahead", tmp_path / "plain")


def test_a_plug_in_is_first_traced_for_training_on_real_play(tmp_path, monkeypatch):
    bonus = "examples.autoencoder_bonus:AutoencoderBonus"
    before, after = graphs_before_and_after_the_first_update(tmp_path, monkeypatch, bonus=bonus)
    assert not set(before) & TRAINING
    assert set(after) >= TRAINING
