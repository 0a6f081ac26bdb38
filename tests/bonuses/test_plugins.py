import pytest

import ppo_db
from examples.autoencoder_bonus import AutoencoderBonus
from ppo_db.cli.main import main
from ppo_db.columns import column_for
from ppo_db.config.bonuses.table import BUILT_IN
from tests.support import TINY_CARTPOLE, assert_documented, assert_same_run, flags, read_rows, rewound
from tests.toy_bonuses import Typo


@pytest.mark.parametrize("bonus", [*BUILT_IN, AutoencoderBonus])
@pytest.mark.usefixtures("quick_bfloat16")
def test_our_bonuses_keep_the_contract_on_images_in_bfloat16(bonus):
    assert ppo_db.check_bonus(bonus, precision="bfloat16", eager=True) is None


@pytest.mark.parametrize("bonus", BUILT_IN)
def test_every_bonus_trains_on_continuous_actions_and_resumes_exactly(bonus, tmp_path):
    settings = TINY_CARTPOLE | {"env": "Pendulum-v1", "max_episode_steps": 9, "bonus": bonus, "checkpoint_every": 1}
    if "count_width" in BUILT_IN[bonus].settings.model_fields:
        settings["count_width"] = 0.5
    ppo_db.train(tmp_path / "whole", **settings, num_timesteps=64)
    ppo_db.train(rewound(tmp_path / "whole", tmp_path / "broken"), resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert_documented(tmp_path / "whole")
    assert float(read_rows(tmp_path / "whole/progress.csv")[-1]["bonus_mean"]) > 0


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
