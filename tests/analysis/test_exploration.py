"""The exploration table, in `ppo-db stats --exploration` and in the report."""

import csv
import io
import json
import re

from ppo_db.analysis.reading.goals import Goal, read_goal
from ppo_db.analysis.reading.plan import Planned, extend_plan
from tests.analysis.synthetic import command, make_run
from tests.analysis.test_report import report, table

COVERED = Goal("coverage", 175, 0)


def add_run(study, game, method, seed, goal, scores=(0, 0, 0), state="finished", **columns):
    folder = f"{re.sub(r'[^a-zA-Z]', '_', game)}/clean/{method}-{seed}"
    extend_plan(study, [Planned(folder, game, "clean", method, seed)], {game: goal})
    if state != "missing":
        return make_run(study / folder, scores, env="CartPole-v1", seed=seed, state=state, columns=columns)


def exploration(folder):
    result = command("stats", folder, "--exploration", "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_unsolved_seeds_count_as_beyond_their_steps(tmp_path):
    early, late, never = [175, 180, 183], [9, 90, 177], [9, 20, 30]
    for method, seeds in {"most": [early, late, never], "few": [early, never, never], "half": [early, never]}.items():
        for seed, coverage in enumerate(seeds):
            add_run(tmp_path, "ppo-db/Maze", method, seed, COVERED, coverage=coverage, info_tv=[1, 1, seed / 4])
    assert command("stats", tmp_path, "--exploration").out == (
        "**ppo-db/Maze**: solved when coverage reaches 175\n"
        "\n"
        "| method   |   solved |   steps to solve |        coverage |   info_tv |\n"
        "|:---------|---------:|-----------------:|----------------:|----------:|\n"
        "| few      |      1/3 |            > 300 |  81 (30 to 183) |     0.250 |\n"
        "| half     |      1/2 |            > 200 | 106 (30 to 183) |     0.125 |\n"
        "| most     |      2/3 |              300 | 130 (30 to 183) |     0.250 |\n"
    )
    fields = "share_solved", "steps_to_solve", "steps_to_solve_is_lower_bound", "coverage"
    assert [exploration(tmp_path)[1][name] for name in fields] == [0.5, 200, True, 106.5]


def test_a_lucky_first_episode_does_not_solve_a_game(tmp_path):
    goal = read_goal({"column": "eprew", "at": 0.9})
    columns = {"epcount": [1, 99, 100, 200], "first_reward_step": [40] * 4}
    add_run(tmp_path, "Door", "lucky", 0, goal, [1, 0.9, 0.2, 0.1], **columns)
    add_run(tmp_path, "Door", "sound", 0, goal, [1, 0.9, 0.9, 0.95], **columns)
    add_run(tmp_path, "Door", "sound", 1, goal, [0], state="stopped", first_reward_step=[None])
    add_run(tmp_path, "Door", "sound", 2, goal, [0, 0, 0.9, 0.85], **columns)
    add_run(tmp_path, "Door", "unborn", 0, goal, state="missing")
    assert table(report(tmp_path), "exploration") == [
        ["method", "solved", "steps to solve", "first reward", "final score", ""],
        ["lucky", "0/1", "> 400", "40", "0.100", ""],
        ["sound", "2/3", "300", "40 (2/3)", "0.900 (0.850 to 0.950)", "1 unfinished"],
        ["unborn", "0/1", "", "", "", "1 missing"],
    ]


def test_runs_with_no_goal_show_what_they_have(tmp_path):
    columns = {"coverage": [5, 1200], "rooms_seen": [1, 2], "first_reward_step": [None, None]}
    make_run(tmp_path / "run", [0, 0], env="MontezumaRevenge", columns=columns)
    assert table(report(tmp_path), "exploration") == [
        ["method", "seeds", "first reward", "final score", "coverage", "rooms", ""],
        ["db", "1", "> 200", "0", "1,200", "2", ""],
    ]


def test_a_plug_ins_columns_are_not_taken_for_ours(tmp_path):
    plug_ins = {"bonus.coverage": [999] * 3, "bonus.info_tv": [9] * 3, "bonus.info_gain": [9] * 3}
    add_run(tmp_path, "Maze", "both", 0, COVERED, **plug_ins, coverage=[7] * 3, info_tv=[0.5] * 3)
    add_run(tmp_path, "Maze", "theirs", 0, COVERED, **plug_ins)
    rows = exploration(tmp_path)
    assert [(row["solved"], row["coverage"], row["info_tv"], row["notes"]) for row in rows] == [
        (0, 7, 0.5, ""),
        (0, None, None, "1 with no coverage"),
    ]
    assert "info_gain" not in rows[0]


def test_games_without_reward_have_no_score_sections(tmp_path):
    def sections():
        page = report(tmp_path)
        assert re.findall(r'<a href="#(\w+)"', page) == re.findall(r'<h2 id="(\w+)"', page)
        return re.findall(r'<h2 id="(\w+)"', page)

    add_run(tmp_path, "Maze", "db", 0, None, coverage=[1, 2, 3])
    assert sections() == ["exploration", "curves", "runs"]
    add_run(tmp_path, "Door", "db", 0, None, [0, 0, 1])
    assert sections() == ["exploration", "curves", "final", "runs"]
    assert [row[0] for row in table(report(tmp_path), "final-scores")] == ["game", "Door"]


def test_a_label_stays_text(tmp_path):
    add_run(tmp_path, "=<b>|_x_", "db", 0, COVERED, coverage=[1, 2, 3])
    assert command("stats", tmp_path, "--exploration").out.startswith(r"**=\<b>\|\_x\_**")
    (row,) = csv.DictReader(io.StringIO(command("stats", tmp_path, "--exploration", "--csv").out))
    assert (row["game"], row["coverage"]) == ("'=<b>|_x_", "3.0")
    assert "<b>" not in report(tmp_path)


def test_nothing_to_show_is_explained(tmp_path):
    make_run(tmp_path / "run")
    for flags, cause in (([], "--coverage-key"), (["--follow"], "cannot --follow")):
        result = command("stats", tmp_path, "--exploration", *flags)
        assert (result.status, cause in result.err) == (2, True)
    assert 'id="exploration"' not in report(tmp_path)
