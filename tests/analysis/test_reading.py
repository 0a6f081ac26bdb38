"""`load_runs` and `ppo-db stats`."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppo_db import UsageError, load_runs
from ppo_db.analysis.figures.curves import make_chart
from ppo_db.analysis.reading.loading import read_runs
from ppo_db.analysis.reading.logged_run import Run, with_factor
from ppo_db.analysis.reading.methods import name_methods
from ppo_db.analysis.reading.progress import read_progress
from ppo_db.analysis.tables.run_table import trend
from ppo_db.storage.folder import Status
from ppo_db.storage.tables import Table
from tests.analysis.synthetic import command, make_run, store_settings
from tests.analysis.test_report import report, table
from tests.release.folders import ALL_STORED_RUNS
from tests.support import DATA

ORIGINAL = DATA / "original-run"


def stats(*folders):
    result = command("stats", *folders, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_the_originals_folder_is_read():
    tables = load_runs(ORIGINAL)
    row = tables.summary.iloc[0]
    assert list(row[["game", "variant", "method", "state"]]) == ["Breakout", "clean", "db (original)", "unfinished"]
    assert (row.steps, row.score, row.bonus, row.bonus_loss) == (35699, 1.54, 6.8470526, 69.76276)
    assert tables.progress.frames.tolist() == [504, 75292, 142796]
    assert tables.episodes.score.tolist() == [0, 0, 1, 4]
    assert tables.episodes.length.tolist() == [141, 160, 179, 279]
    assert list(tables.settings.loc[0, ["gae_lambda", "box_noise", "comments"]]) == [0.95, False, ""]


def test_tables_are_tidy_and_each_run_counts_once(tmp_path):
    make_run(tmp_path / "a", [1, 2], seed=3)
    make_run(tmp_path / "deep/er/b", [5], env="CartPole-v1")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    progress = load_runs(tmp_path, [tmp_path / "a"], columns=["eprew"]).progress
    assert list(progress) == ["run", "game", "variant", "method", "seed", "tcount", "eprew"]
    assert progress.drop(columns="run").to_numpy().tolist() == [
        ["Breakout", "clean", "db", 3, 100, 1],
        ["Breakout", "clean", "db", 3, 200, 2],
        ["CartPole-v1", "clean", "ppo", 0, 100, 5],
    ]
    with pytest.raises(UsageError, match="Did you mean eprew"):
        load_runs(tmp_path, columns=["eprw"])


def test_the_final_score_weighs_every_episode_of_the_last_tenth_alike(tmp_path):
    columns = {"epcount": [*range(1, 28), 28, 28, 31], "eprew_recent": [100] * 27 + [2, None, 10]}
    make_run(tmp_path / "learner", [0] * 30, columns=columns)
    make_run(tmp_path / "random", [0] * 30, columns=columns, preset="random")
    make_run(tmp_path / "unfinished", [0] * 30, columns=columns, state="stopped")
    assert [row["final_score"] for row in stats(tmp_path)] == [8, pytest.approx(2732 / 31), None]


def test_runs_with_other_settings_are_other_methods(tmp_path):
    runs = [
        ("db, lr=0.0001", {"env": "Seaquest"}),
        ("db, lr=0.0001", {"env": "Seaquest", "box_noise": True, "comments": "its loss weights differ"}),
        ("db, lr=0.0001", {"env": "Alien", "seed": 1, "num_timesteps": 77}),
        ("db, lr=0.001", {"env": "Alien", "lr": 1e-3}),
        ("db, lr=0.0001, loss_nce_weight=0.0", {"env": "Alien", "loss_nce_weight": 0}),
        ("icm", {"env": "Alien", "bonus": "icm"}),
        ("random", {"preset": "random"}),
    ]
    for index, (_, settings) in enumerate(runs):
        make_run(tmp_path / str(index), **settings)
    assert [row["method"] for row in stats(tmp_path)] == [method for method, _ in runs]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"opt_ent": [1.38] + [0.01] * 5}, "Collapsed entropy"),
        ({"opt_feat_var": [0.1] + [1e-6] * 5}, "Collapsed features"),
        ({"bonus_mean": [40] + [1e-3] * 5}, "Vanished bonus"),
        ({"bonus_mean": [0] * 6}, "Vanished bonus"),
        ({"bonus_mean": [40.8, 13.6, 6.8, 4, 3, 2], "opt_feat_var": [0.1] + [0.05] * 5}, None),
        ({"opt_ent": [1.42, 0.5, 0.04, 0.01, -0.2, -0.5]}, None),
    ],
)
def test_trouble_is_flagged(tmp_path, columns, words):
    make_run(tmp_path / "run", [1] * 6, columns=columns)
    assert [text.split(" (")[0] for text in stats(tmp_path)[0]["warnings"]] == ([words] if words else [])
    assert words is None or words in command("stats", tmp_path).out


@pytest.mark.parametrize(
    ("settings", "columns", "warning", "names_remedy"),
    [
        ({}, {"bonus_mean": [6.6] + [0.0003] * 39}, "Vanished bonus (from 6.6 to 0.0003)", True),
        ({}, {"DB_KLLoss": [6.6] + [0.0003] * 39}, "Collapsed KL (from 6.6 to 0.0003)", True),
        ({"episodic": "e3b"}, {"DB_KLLoss": [6.6] + [0.0003] * 39}, "Collapsed KL (from 6.6 to 0.0003)", True),
        ({"bonus": "rnd"}, {"bonus_mean": [6.6] + [0.0003] * 39}, "Vanished bonus (from 6.6 to 0.0003)", False),
        ({"bonus": "noveld"}, {"bonus_mean": [6.6] + [0.0003] * 30 + [0] * 9}, None, False),
        ({"bonus": "rnd", "episodic": "episodic-count"}, {"bonus_mean": [6.6] * 31 + [0] * 9}, None, False),
        ({"bonus": "mine:Bonus"}, {"bonus_mean": [1, 0] * 15 + [0] * 10}, None, False),
        ({"bonus": "episodic-count"}, {"bonus_mean": [1] + [0] * 39, "epcount": [0] * 40}, None, False),
        (
            {"bonus": "episodic-count"},
            {"bonus_mean": [1] + [0] * 39},
            "Vanished bonus (0 for the last 20 updates)",
            False,
        ),
    ],
)
def test_a_vanished_bonus_is_told_from_one_that_is_often_zero(tmp_path, settings, columns, warning, names_remedy):
    store_settings(make_run(tmp_path / "run", [1] * 40, columns=columns), settings)
    warnings = stats(tmp_path)[0]["warnings"]
    assert [text.partition(":")[0] for text in warnings] == ([warning] if warning else [])
    assert ("--bonus db-episodic" in "".join(warnings)) == names_remedy


@pytest.mark.parametrize(("env", "warned"), [("CartPole-v1", True), ("Breakout", False)])
def test_a_collapse_of_db_that_partly_recovers_still_names_the_remedy_outside_atari(tmp_path, env, warned):
    make_run(tmp_path / "run", [1] * 12, columns={"bonus_mean": [9.6, *[0.02] * 6, *[0.9] * 5]}, env=env, bonus="db")
    assert ("--bonus db-episodic" in "".join(stats(tmp_path)[0]["warnings"])) == warned


def test_an_episodic_factor_is_part_of_the_method(tmp_path):
    runs = [
        ("rnd", {"bonus": "rnd"}),
        ("rnd", {"bonus": "rnd", "episodic": "none", "coverage_key": "position"}),
        ("rnd × e3b", {"bonus": "rnd", "episodic": "e3b"}),
    ]
    for index, (_, settings) in enumerate(runs):
        store_settings(make_run(tmp_path / str(index), bonus="rnd"), settings)
    assert [row["method"] for row in stats(tmp_path)] == [method for method, _ in runs]
    assert with_factor("mine:Bonus", {"bonus": "mine:Bonus", "episodic": "ngu"}) == "mine:Bonus × ngu"
    assert with_factor("my entry", {"bonus": "rnd", "episodic": "ngu"}) == "my entry"


def test_a_silent_job_is_stalled(tmp_path):
    folder = make_run(tmp_path / "run", state="running")
    assert stats(tmp_path)[0]["state"] == "running"
    status = json.loads(folder.status.read_text())
    folder.status.write_text(json.dumps(status | {"heartbeat": status["heartbeat"] - 7200}))
    (row,) = stats(tmp_path)
    assert row["state"] == "stalled"
    assert row["warnings"][0].startswith("Stalled: no sign of life for 2:00:")


@given(st.integers(0, 2200))
def test_a_file_cut_anywhere_gives_its_whole_rows(tmp_path_factory, length):
    data = (ORIGINAL / "progress.csv").read_bytes()[:length]
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    path.write_bytes(data)
    rows, _, notes = read_progress(path)
    assert rows.tcount.tolist() == [126, 18823, 35699][: max(0, data.count(b"\n") - 1)]
    assert bool(notes) == (length > 0 and not data.endswith(b"\n"))


def test_nan_cells_and_empty_runs_give_notes(tmp_path):
    make_run(tmp_path / "a", [1, 2, np.nan], columns={"bonus_mean": [3, np.inf, 4], "ev": [0.5, None, 0.5]})
    make_run(tmp_path / "b", [], state="starting")
    gappy, empty = stats(tmp_path)
    assert (gappy["score"], gappy["bonus"]) == (2, 4)
    assert gappy["notes"] == ["Blank, NaN or infinite cells of bonus_mean, eprew are left out."]
    assert (empty["steps"], empty["score"], empty["notes"]) == (0, None, ["It has logged no update yet."])
    assert load_runs(tmp_path / "b").progress.empty


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbftcount,eprew\r\n100,1.5\r\n200,2.5\r\n",
        b'"tcount", "eprew"\n"100", "1.5"\n\n,\n2e2, 2.5 \n',
        b"tcount,eprew,\r100,1.5,\r200,2.5,\r",
    ],
)
def test_a_file_saved_by_another_program_reads_the_same(tmp_path, content):
    make_run(tmp_path / "run").progress.write_bytes(content)
    assert load_runs(tmp_path).progress[["tcount", "eprew"]].to_numpy().tolist() == [[100, 1.5], [200, 2.5]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"tcount;eprew\n100;1,5\n", "no column tcount: it starts 'tcount;eprew'"),
        (b"tcount,eprew\n100,1\n200,high\n", "line 3 of"),
        (b"tcount,x,eprew,y\n100,1,000,1,2\n", "has 5 cells, but the header has 4"),
        (b"tcount,x,eprew,y\n100,1,2\n", "has 3 cells, but the header has 4"),
        (b"tcount,eprew\n200,1\n100,2\n", "falls from 200 to 100"),
        (b"tcount,eprew,eprew\n100,1,2\n", "two columns called eprew"),
        ("tcount,eprew\n100,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_damaged_file_is_named_and_hides_no_other_run(tmp_path, content, cause):
    make_run(tmp_path / "bad").progress.write_bytes(content)
    alone = command("stats", tmp_path)
    assert (alone.status, cause in alone.err) == (2, True), alone.err
    make_run(tmp_path / "good")
    assert [row["state"] for row in stats(tmp_path)] == ["unreadable", "finished"]


@pytest.mark.parametrize("column", ["eprew", "eprew_recent", "epcount", "tps", "opt_ent", "opt_db", "bonus_mean"])
def test_a_renamed_column_is_named(tmp_path, column):
    for folder in (make_run(tmp_path / "ours").path, shutil.copytree(ORIGINAL, tmp_path / "theirs")):
        header, rows = (folder / "progress.csv").read_text().split("\n", 1)
        renamed = [name.upper() if name == column else name for name in header.split(",")]
        (folder / "progress.csv").write_text(f"{','.join(renamed)}\n{rows}")
        noted = f"progress.csv lacks {column}, which" in command("stats", folder).out
        assert noted == (column in header.split(","))


def test_real_runs_have_every_expected_column():
    runs = read_runs([*ALL_STORED_RUNS, ORIGINAL], None)
    assert len([run for run in runs if run.progress.columns]) > 5
    assert [note for run in runs for note in run.notes if "lacks" in note] == []


def test_a_change_of_ranks_is_noted(tmp_path):
    folder = make_run(tmp_path / "run")
    folder.write_about({"ranks": 2, "rank_changes": [{"steps": 4096, "before": 1, "after": 2}]})
    note = "Resumed after 4,096 steps with 2 ranks instead of 1"
    assert note in command("stats", tmp_path).out
    assert note in report(tmp_path)
    folder.write_about({"ranks": 2, "rank_changes": [7]})
    assert "cannot read rank_changes" in command("stats", tmp_path).err


def test_a_caveat_is_shown_wherever_the_run_is(tmp_path):
    make_run(tmp_path / "run").write_about({"ranks": 1, "caveats": {"odd start": "It began halfway."}})
    assert "It began halfway." in command("stats", tmp_path).out
    assert "odd start" in table(report(tmp_path), "final-scores")[1][-1]
    assert make_chart(read_runs([tmp_path], None), "eprew").notes == ["Odd start (db)."]


@pytest.mark.parametrize(
    ("name", "value", "methods"),
    [
        ("device", "cpu", ["db", "db"]),
        ("callback", "mine:hook", ["db", "db"]),
        ("track", "wandb", ["db", "db"]),
        ("hidden", [256, 256], ["db", "db, hidden=[256, 256]"]),
    ],
)
def test_only_settings_that_act_on_learning_split_a_method(name, value, methods):
    runs = [Run(None, "Pong", method="db", settings={"env": "Pong"} | own) for own in ({}, {name: value})]
    name_methods(runs)
    assert [run.method for run in runs] == methods


def test_what_is_no_run_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for name, cause in {"": "holds no run", "file": "is a file", "absent": "does not exist"}.items():
        result = command("stats", tmp_path / name)
        assert (result.status, cause in result.err) == (2, True)


def test_users_text_stays_text(tmp_path):
    make_run(tmp_path / "[red]\x1b[2J", comments='=HYPERLINK("x"),\n', scores=[-3])
    (row,) = csv.DictReader(io.StringIO(command("stats", tmp_path, "--csv").out))
    assert (row["comments"], row["score"]) == ('\'=HYPERLINK("x"),\\n', "-3.0")
    assert r"[red]\x1b[2J" in command("stats", tmp_path).out


def test_trend_lines():
    assert trend(np.array([0, 0, 1, 1, 2, 2, 7, 7, 4, 4, 3, 3.0])) == "▁▂▃█▅▄"
    assert trend(np.full(20, 0.1)) == "▁▁▁▁▁▁"


def test_stats_writes_nothing(tmp_path):
    folder = shutil.copytree(ORIGINAL, tmp_path / "run")
    assert "35.7k/100M" in command("stats", folder).out
    assert sorted(path.name for path in folder.iterdir()) == sorted(path.name for path in ORIGINAL.iterdir())


def test_follow_ends_with_the_run_and_loads_no_heavy_library(tmp_path):
    folder = make_run(tmp_path / "run", [1], state="running")
    program = """
import sys
from ppo_db.analysis.reading import loading
from ppo_db.cli.main import main
loading._REFRESH_SECONDS = 0
status = main(["stats", sys.argv[1], "--follow", "--json"])
print(sys.modules.keys() & {"pandas", "tensorflow", "matplotlib", "gymnasium", "scipy"})
sys.exit(status)
"""
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert json.loads(follower.stdout.readline())[0]["steps"] == 100
            progress = Table(folder.progress)
            progress.count_until("tcount", 0)  # Reads the header.
            progress.add([{"tcount": 200}])
            folder.write_status(Status("finished"))
            *_, rows, libraries = follower.communicate(timeout=60)[0].splitlines()
        finally:
            follower.kill()
    (last,) = json.loads(rows)
    assert (last["state"], last["steps"], follower.returncode) == ("finished", 200, 0)
    assert libraries == "{'pandas'}"
