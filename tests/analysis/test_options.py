"""The numbers that the commands take."""

import pytest

from ppo_db import UsageError, configure
from ppo_db.cli.main import parse


@pytest.mark.parametrize("text", ["1000", "1e3", "1E+3", "1_000", "1000.0", "+1000", " 1000 "])
def test_numbers_are_spelt_as_for_train(text):
    assert configure(num_timesteps=text).num_timesteps == 1000
    for name, flag in (("plot", "bins"), ("eval", "episodes"), ("video", "steps"), ("video", "seed")):
        assert getattr(parse([name, "run", f"--{flag}", text])[1], flag) == 1000


@pytest.mark.parametrize("text", ["1.5", "1e-1", "0", "nan", "inf", "1e400", "1,000", "²", ""])
def test_what_train_refuses_is_refused(text):
    with pytest.raises(UsageError, match="num_timesteps cannot be"):
        configure(num_timesteps=text)
    with pytest.raises(UsageError, match="not a whole number of at least 1"):
        parse(["plot", "run", "--bins", text])


def test_a_limit_is_named():
    assert parse(["video", "run", "--steps", "1e6"])[1].steps == 10**6
    with pytest.raises(UsageError, match="--steps: 1e9 is above the limit of 1,000,000"):
        parse(["video", "run", "--steps", "1e9"])
