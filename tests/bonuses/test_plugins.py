import numpy as np
import pytest

import ppo_db
from examples.autoencoder_bonus import AutoencoderBonus
from ppo_db.cli.main import main
from ppo_db.columns import column_for
from ppo_db.config.bonuses.table import BUILT_IN
from ppo_db.storage.model import SavedModel
from tests.bonuses.sweeps import sweep
from tests.support import (
    ANY_ENV_BONUSES,
    ATARI_BONUSES,
    TINY_ATARI,
    TINY_CARTPOLE,
    assert_documented,
    assert_same_run,
    flags,
    read_rows,
    rewound,
)
from tests.toy_bonuses import Typo


@pytest.mark.parametrize("bonus", sweep([*BUILT_IN, AutoencoderBonus], quick=["db", "e3b", AutoencoderBonus]))
@pytest.mark.usefixtures("quick_bfloat16")
def test_our_bonuses_keep_the_contract_on_images_in_bfloat16(bonus):
    assert ppo_db.check_bonus(bonus, precision="bfloat16", eager=True) is None


def on_pendulum(bonus):
    settings = TINY_CARTPOLE | {"env": "Pendulum-v1", "max_episode_steps": 9, "bonus": bonus}
    small = {"count_width": 0.5, "warmup_steps": 2, "ensemble_size": 2}
    return settings | {name: value for name, value in small.items() if name in BUILT_IN[bonus].settings.model_fields}


@pytest.mark.parametrize("bonus", ANY_ENV_BONUSES)
def test_every_bonus_trains_on_continuous_actions(bonus, tmp_path):
    one_step = {"nsteps_per_seg": 10, "nepochs": 1, "nminibatches": 1, "eager": True, "num_timesteps": 1}
    model = SavedModel.read(ppo_db.train(tmp_path, **on_pendulum(bonus) | one_step))
    first = ppo_db.Agent(model.config, model.spec).bonus.named_weights()
    trained = {name: weight for name, weight in first.items() if weight.trainable}
    assert bool(trained) == (bonus not in ("count", "episodic-count", "re3"))
    assert [name for name in trained if np.array_equal(trained[name], model.weights[f"bonus/{name}"])] == []
    assert_documented(tmp_path)
    assert float(read_rows(tmp_path / "progress.csv")[-1]["bonus_mean"]) > 0


@pytest.mark.parametrize("name", ["extra", "squeeze"], ids=["a new layer", "another shape"])
def test_a_run_whose_bonus_has_been_edited_since_is_refused(name, tmp_path, monkeypatch):
    settings = TINY_CARTPOLE | {"bonus": AutoencoderBonus, "eager": True, "num_timesteps": 1, "quiet": True}
    ppo_db.train(tmp_path, **settings)
    build = AutoencoderBonus.__init__

    def edited(self, spec, settings, layers):
        build(self, spec, settings, layers)
        setattr(self, name, layers.dense(3, 5))

    monkeypatch.setattr(AutoencoderBonus, "__init__", edited)
    with pytest.raises(ppo_db.UsageError, match=f"do not fit bonus/{name}/kernel"):
        ppo_db.load_agent(tmp_path)
    with pytest.raises(ppo_db.UsageError, match=f"do not fit bonus/{name}/kernel"):
        ppo_db.train(tmp_path, resume=True, num_timesteps=100)


@pytest.mark.parametrize("bonus", sweep(BUILT_IN, quick=["rnd"]))
def test_a_bonus_resumes_exactly(bonus, tmp_path):
    settings = TINY_ATARI | {"bonus": bonus, "network": "mlp"} if bonus in ATARI_BONUSES else on_pendulum(bonus)
    ppo_db.train(tmp_path / "whole", **settings, checkpoint_every=1, num_timesteps=64)
    ppo_db.train(rewound(tmp_path / "whole", tmp_path / "broken"), resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_a_plugin_takes_its_own_flags_and_logs_its_own_loss(tmp_path):
    plugin = {"bonus": "examples.autoencoder_bonus:AutoencoderBonus", "code-width": 3}
    assert main(["train", *flags(**TINY_CARTPOLE, **plugin, num_timesteps=32, out=tmp_path)]) == 0
    (row,) = read_rows(tmp_path / "progress.csv")
    assert float(row["rebuild_loss"]) > 0
    assert [name for name in row if column_for("bonus", name) == name] == ["rebuild_loss"]
    assert ppo_db.load_agent(tmp_path).bonus.squeeze.kernel.shape == (128, 3)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("WrongShape", "has shape (6, 1), not (6,)"),
        ("NotANumber", "holds NaN"),
        ("TrainsWhileScoring", "contract"),
        ("Unfinished", "loss"),
        ("CountsCalls", "its score is stateful: it changes calls. To remember what it has seen, extend"),
        ("Random", "its score is random"),
        ("Typo", f"toy_bonuses.py, line {Typo.score.__code__.co_firstlineno + 1})"),
        ("PrivateNetwork", "depends on _net/kernel, which would never be trained or saved"),
        ("PrivateAverage", "end_epoch changes _average"),
    ],
)
def test_a_broken_plugin_is_named_and_leaves_no_folder(name, fault, tmp_path, capsys):
    assert main(["train", *flags(**TINY_CARTPOLE, bonus=f"tests.toy_bonuses:{name}", out=tmp_path / "run")]) == 2
    message = capsys.readouterr().err
    assert name in message
    assert fault in message
    assert not list(tmp_path.iterdir())
