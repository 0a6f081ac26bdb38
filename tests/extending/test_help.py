import re

import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.bonuses.table import SHIPPED
from ppo_db.config.peers import _THEIR_NAMES
from ppo_db.config.run_config import setting_names
from tests.support import ROOT, run


def help_text(capsys, *words, flag="--help"):
    with pytest.raises(SystemExit, match="0"):
        main(["train", *words, flag])
    return " ".join(capsys.readouterr().out.split())


def default_of(flag, text):
    return re.search(rf" --{flag} [NX] [^\[]*\[(.*?)\]", text)[1]


def test_it_starts_with_examples(capsys):
    text = help_text(capsys)
    assert text.index("examples: ppo-db train") < text.index("options:")
    assert default_of("lr", text) == "0.0001"


def test_it_lists_twenty_flags_and_help_all_lists_every_setting(capsys):
    def flags_in(flag):
        with pytest.raises(SystemExit, match="0"):
            main(["train", flag])
        return set(re.findall(r"^  --(\w+) ", capsys.readouterr().out, re.MULTILINE))

    assert len(flags_in("--help")) == 20
    settings = {name for algo in ALGORITHMS for name in setting_names(algo)}
    assert flags_in("--help-all") >= settings | {name for row in SHIPPED.values() for name in row.settings.model_fields}


def test_the_version_names_the_commit(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    head = run("git", "rev-parse", "--short=12", "HEAD", cwd=ROOT).stdout.strip() if (ROOT / ".git").exists() else ""
    assert re.match(rf"ppo-db 0\.2\.0{head and rf' .commit {head}'}", capsys.readouterr().out)


def test_it_shows_the_defaults_of_the_env_and_algorithm(capsys):
    text = help_text(capsys, "--env", "CartPole-v1", "--algo", "a2c", flag="--help-all")
    assert [default_of(flag, text) for flag in ("lr", "nsteps_per_seg", "nepochs")] == ["0.002", "32", "1"]
    assert not any(f"--{flag} " in text for flag in ("sticky", "clip_range", "loss_kl_weight"))


def test_it_includes_a_plug_ins_flags(capsys):
    text = help_text(capsys, "--bonus", "tests.release.plugin:Squatter")
    assert default_of("tau", text) == "0.5"
    assert default_of("bonus.hidden", text) == "4"


def test_with_a_wrong_setting_it_is_the_general_one(capsys):
    assert "--loss_kl_weight" in help_text(capsys, "--env", "Nowhere-v0", flag="--help-all")


@pytest.mark.parametrize(
    ("theirs", "ours"), [("learning_rate", "lr"), ("n_envs", "envs_per_process"), ("n-steps", "nsteps_per_seg")]
)
def test_a_peers_spelling_gets_a_suggestion(theirs, ours):
    with pytest.raises(ppo_db.UsageError, match=rf"Did you mean {ours}\?"):
        ppo_db.configure(**{theirs: 1})
    assert _THEIR_NAMES.keys() <= {"out", *(name for algo in ALGORITHMS for name in setting_names(algo))}
