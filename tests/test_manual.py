"""The commands and the Python examples of the manual. Only their sizes are cut."""

import functools
import itertools
import re
import shlex

import numpy as np
import pytest

import ppo_db
from ppo_db.cli.main import main, parse
from ppo_db.cli.train import JOB_ARGUMENTS
from ppo_db_envs import AtariEnv, AtariOptions
from tests.support import ROOT, TINY_ATARI, TINY_CARTPOLE, flags, read_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(page):
    """Its lines of code that call ppo-db, without a launcher before them or a remark after them."""
    code = "".join(re.findall(r"^ *```\w*\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE))
    lines = re.findall(r"^ *(?:mpi\w+ [^#\n]*? )?ppo-db (\w.*)", code.replace("\\\n", " "), re.MULTILINE)
    return [line.strip() for line in lines if "--help" not in line]


@pytest.mark.parametrize("command", sorted({command for page in PAGES for command in commands_in(page)}))
def test_a_command_of_the_manual_is_accepted(command):
    words = list(itertools.takewhile(lambda word: word not in (">", "|"), shlex.split(command, comments=True)))
    module, arguments = parse(words)
    assert module.__name__ == f"ppo_db.cli.{words[0]}"
    needs_more = re.search(r"\bmy_|InvertedPendulum|Reacher|--route", command)
    if words[0] == "train" and not arguments.config and not needs_more:
        settings = {name: value for name, value in vars(arguments).items() if name not in JOB_ARGUMENTS}
        assert settings.keys() - {"config"} <= set(ppo_db.configure(**settings).chosen)


def test_the_links_of_the_manual_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists() and (not anchor or anchor in anchors(path)), f"{page.name}: {target}#{anchor}"


def test_the_manual_lists_the_public_names():
    listed = re.findall(r"`(\w+)`", (ROOT / "docs/architecture.md").read_text())
    for name in ppo_db.__all__:
        assert name in listed and getattr(ppo_db, name).__name__ == name


def test_the_readmes_example(tmp_path):
    run = ppo_db.train(tmp_path / "car", env="MountainCar-v0", bonus="rnd", num_timesteps=1_000)
    agent = ppo_db.load_agent(run)
    assert [episode.score for episode in ppo_db.evaluate(agent, episodes=3)] == [-200] * 3
    assert (run.folder, run.state, run.steps) == (tmp_path / "car", "finished", 1024)

    seen = np.zeros((5, 2), np.float32)
    decision = agent.act(seen, np.random.default_rng(0), None)
    assert [part.shape for part in decision] == [(5,), (5,), (5, 2), (5, 0)]
    assert (agent.logits(seen).shape, agent.score(seen, decision.actions, seen).shape) == ((5, 3), (5,))

    runs = ppo_db.load_runs(tmp_path, columns=["eprew", "bonus_mean"])
    assert runs.summary.groupby(["game", "method"]).final_score.mean().index.tolist() == [("MountainCar-v0", "rnd")]


def test_the_loop_of_your_own():
    config = ppo_db.configure(env="Breakout", box_noise=True, input_scaling="unit", **TINY_ATARI)
    factory = functools.partial(AtariEnv, "Breakout", AtariOptions(box_noise=True))
    with ppo_db.ShmemVecEnv(factory, 8, workers=2) as envs:
        envs.reset(range(8))
        agent = ppo_db.Agent(config, envs.spec)
        optimizer = ppo_db.PpoOptimizer(agent, ppo_db.Rollout(envs, agent.actor, config.rollout_steps))
        assert optimizer.step()["bonus_mean"] == pytest.approx(16.10824, rel=1e-3)


def test_a_plug_ins_flags_and_columns_take_a_prefix_where_they_clash(tmp_path, capsys):
    own = "--bonus tests.release.plugin:Squatter --bonus.hidden 5 --batch-size 3 --tau 0 --bonus.episodic"
    assert main(["train", *own.split(), *flags(**TINY_CARTPOLE, num_timesteps=32, out=tmp_path)]) == 0
    assert "Warning" not in capsys.readouterr().out
    assert main(["train", "--out", str(tmp_path), "--resume", "--info_keys", "", "--num_timesteps", "64"]) == 0
    assert "both ppo-db and the bonus have a setting info_keys" in capsys.readouterr().out
    expected = {"hidden": 5, "batch_size": 3, "tau": 0, "episodic": True}
    assert ppo_db.load_agent(tmp_path).config.bonus_settings == expected
    rows = read_rows(tmp_path / "progress.csv")
    assert [(row["bonus_mean"], row["bonus.coverage"]) for row in rows] == [("3.0", "3.0")] * 2
