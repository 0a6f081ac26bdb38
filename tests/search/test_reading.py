"""Tables, figures, reports and studies read a search like any run, and keep its score apart from a policy's."""

import csv
import json
import re
from unittest import mock

import numpy as np
import pytest

from ppo_db import load_runs
from ppo_db.analysis.figures.curves import make_chart
from ppo_db.analysis.figures.visit_maps import make_maps
from ppo_db.analysis.reading.loading import read_runs
from ppo_db.analysis.results.discoveries import timeline
from ppo_db.config.resolve import configure
from ppo_db.storage.folder import RunFolder, Status
from ppo_db.storage.kept_episodes import Milestone
from ppo_db.storage.tables import Table
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks, record_plan
from tests.analysis.synthetic import command, make_run, store_visits, without_drawing

GAME = "MontezumaRevenge"
STUDY = """
games = ["MontezumaRevenge"]
variants = ["clean", "box"]
bonuses = ["none", "rnd", "mine", "random"]
[settings]
algo = "explore"
[bonus.mine]
cells = "position"
[game.MontezumaRevenge]
solved = {column = "best_score", at = 2500}
"""


def make_search(path, scores, *, bonuses=None, state="finished", **settings):
    """`scores` maps each row's steps to the best score by then."""
    folder = RunFolder(path)
    folder.path.mkdir(parents=True)
    folder.write_about({"ranks": 1})
    folder.write_config(configure(**{"env": GAME, "algo": "explore", "num_timesteps": 300} | settings))
    folder.write_status(Status(state, len(scores), max(scores)))
    shared = {"best_route_steps": 40, "first_reward_step": 50, "coverage": 90, "rooms_seen": 1, "tps": 1.0}
    rows = [
        shared | {"tcount": steps, "frames": 4 * steps, "total_secs": steps, "best_score": score, "bonus_mean": bonus}
        for (steps, score), bonus in zip(scores.items(), bonuses or [None] * len(scores), strict=True)
    ]
    Table(folder.progress).add(rows)
    return folder


def records(*arguments):
    result = command("stats", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def planned(tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    return plan_tasks(read_study(str(tmp_path / "study.toml")), tmp_path / "study")


@pytest.fixture(scope="module")
def both_kinds(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    places = {"coverage": [1, 2, 3], "rooms_seen": [1, 1, 1], "first_reward_step": [50] * 3}
    for game in (GAME, "Venture"):
        policy = make_run(root / "policies" / game, (0, 10, 20), env=game, sticky=True, bonus="rnd", columns=places)
        search = make_search(root / "searches" / game, {110: 0, 205: 100, 320: 2500}, env=game, bonus="rnd")
        for folder in (policy, search) if game == GAME else ():
            store_visits(folder, {(1, 2, 1): 3})
    make_search(root / "searches/seed-1", {130: 0, 230: 400, 301: 500}, bonus="rnd", seed=1)
    make_search(root / "searches/control", {100: 0, 300: 100}, bonus="none")
    make_search(root / "searches/cells", {100: 0, 300: 7000}, cells="position")
    return root


def test_a_search_has_a_best_score_and_no_score_of_a_policy(both_kinds):
    rows = {row["method"]: row for row in records(both_kinds) if row["game"] == GAME and row["seed"] == 0}
    assert {method: (row["best_score"], row["score"], row["final_score"]) for method, row in rows.items()} == {
        "rnd": (None, 20, 20),
        "explore+rnd": (2500, None, None),
        "explore": (100, None, None),
        "explore, cells=position": (7000, None, None),
    }
    (remark,) = [text for row in rows.values() for text in row["warnings"] + row["notes"]]
    assert "privileged" in remark and remark in rows["explore, cells=position"]["notes"]
    assert "2,500" in command("stats", both_kinds).out
    assert load_runs(both_kinds, columns=["coverage"]).summary.best_score.max() == 7000


def test_tables_of_methods_neither_rank_nor_aggregate_searches_with_policies(both_kinds):
    rows = records(both_kinds, "--by-method")
    assert [row for row in rows if row["measure"] != "best_score"] == records(both_kinds / "policies", "--by-method")
    searches = {row["method"]: (row["value"], row["notes"]) for row in rows if row["game"] == GAME}
    assert searches["explore+rnd"] == (1500, "")
    assert searches["explore"] == (100, "single seed")
    assert searches["explore, cells=position"] == (7000, "single seed, privileged knowledge of position")
    of_policies, of_searches, _ = command("stats", both_kinds, "--latex").out.split(r"\end{tabular}")
    assert "IQM" in of_policies and "explore" not in of_policies
    assert "best routes" in of_searches and "IQM" not in of_searches
    on_two_games = records(both_kinds / "searches" / GAME, both_kinds / "searches/Venture", "--by-method")
    assert [row["measure"] for row in on_two_games] == ["best_score", "best_score"]


def test_searches_get_exploration_tables_and_maps_of_their_own(both_kinds):
    rows = {row["method"]: row for row in records(both_kinds, "--exploration") if row["game"] == GAME}
    fields = ("search", "final_score", "best_score")
    assert [rows["rnd"][name] for name in fields] == [False, 20, None]
    assert [rows["explore+rnd"][name] for name in fields] == [True, None, 1500]
    worlds, _ = make_maps(read_runs([both_kinds], None))
    assert [[one.method for one in world.maps] for world in worlds] == [["rnd"], ["explore+rnd"]]


@pytest.mark.parametrize("bins", [1, 2, 100])
def test_a_curve_shows_only_what_each_seed_had_found(both_kinds, bins):
    runs = read_runs([both_kinds / "searches" / name for name in (GAME, "seed-1")], None)
    chart = make_chart(runs, "best_score", bins=bins)
    (curve,) = chart.panels[0].curves
    found = {130: [0, 0], 205: [100, 0], 230: [100, 400], 301: [100, 500], 320: [2500, 500]}
    assert curve.values.T.tolist() == [found[x] for x in curve.x]
    assert curve.x[-1] == 320 and not chart.notes


def test_an_unfinished_search_is_not_drawn_past_its_last_row(tmp_path):
    make_search(tmp_path / "a", {100: 0, 200: 100, 310: 400})
    make_search(tmp_path / "b", {100: 100}, seed=1, state="stopped")
    (curve,) = make_chart(read_runs([tmp_path], None), "best_score").panels[0].curves
    np.testing.assert_array_equal(curve.values, [[0, 100, 400], [100, np.nan, np.nan]])


def test_plot_chooses_the_column_and_never_averages_both_kinds(both_kinds, tmp_path):
    def plot(folder, *flags):
        with without_drawing():
            result = command("plot", folder, *flags, "--out", tmp_path / "plot.png")
        with (tmp_path / "plot.csv").open() as file:
            return {(row["column"], row["group"]) for row in csv.DictReader(file)}, result.err

    assert plot(both_kinds / "searches/control")[0] == {("best_score", "explore")}
    curves, notes = plot(both_kinds)
    assert curves == {("eprew", "rnd")} and "--y best_score" in notes
    curves, _ = plot(both_kinds, "--y", "coverage", "--group-by", "bonus")
    assert {group for _, group in curves} == {"rnd", "rnd (search)", "none (search)"}
    refused = command("plot", both_kinds / "searches", "--y", "eprew", "--out", tmp_path / "plot.png")
    assert refused.status == 2 and "Leave --y out" in refused.err


def test_a_report_has_a_section_for_searches(both_kinds, tmp_path):
    def report(folder):
        with without_drawing(), mock.patch("ppo_db.analysis.report.page._maps", return_value=({}, [])):
            assert command("report", folder, "--out", tmp_path / "page.html").status == 0
        page = (tmp_path / "page.html").read_text()
        return {part.partition('"')[0]: part for part in page.split('<h2 id="')[1:]}, page

    sections, _ = report(both_kinds)
    assert "1,500" in sections["searches"] and "privileged knowledge of position" in sections["searches"]
    assert "explore" not in sections["final"] + sections["aggregates"]
    sections, page = report(both_kinds / "searches")
    assert not {"final", "aggregates", "kept"} & sections.keys() and "finished an episode" not in page
    make_search(tmp_path / "unpaid", {100: 0, 300: 0}, env="Pitfall")
    assert "Pitfall" in report(tmp_path / "unpaid")[0]["searches"]


def test_searches_with_the_same_expeditions_per_round_are_one_method_on_any_ranks(tmp_path):
    make_search(tmp_path / "one", {300: 100}, seed=1)
    make_search(tmp_path / "two", {300: 100}, seed=2, total_envs=24).write_about({"ranks": 2})
    make_search(tmp_path / "wider", {300: 100}, seed=3).write_about({"ranks": 2})
    methods = {run.folder.path.name: run.method for run in read_runs([tmp_path], ())}
    assert methods["one"] == methods["two"] == methods["wider"].replace("total_envs=48", "total_envs=24")
    assert methods["one"] != methods["wider"]


def test_a_timeline_dates_a_route_by_its_first_find():
    def route(number, score, *milestones):
        return mock.Mock(number=number, milestones=milestones, has_ended=False, tape=mock.Mock(score=score))

    assert not timeline([route(90, 0, Milestone("record", 5, 30))], of_search=True)
    events = timeline([route(900, 100, Milestone("record", 400, 30))], of_search=True)
    assert events == [(400, "route to a score of 100", 900, 30)]


def test_only_a_bonus_that_stays_zero_has_vanished_from_a_search(tmp_path):
    scores = dict.fromkeys(range(10, 410, 10), 0)
    make_search(tmp_path / "small", scores, bonuses=[1.0] + [1e-5] * 39, bonus="rnd")
    make_search(tmp_path / "zero", scores, bonuses=[1.0] + [0.0] * 39, bonus="rnd")
    small, (zero,) = (row["warnings"] for row in records(tmp_path))
    assert not small and zero.startswith("Vanished bonus")


def test_a_study_of_searches_keeps_their_protocol(tmp_path):
    tasks = planned(tmp_path, STUDY)
    assert {task.planned.variant for task in tasks} == {"sticky", "box+sticky"}
    assert all(task.config.sticky and task.config.max_episode_steps == 27_000 for task in tasks)
    methods = {task.planned.method: task.config.bonus for task in tasks}
    assert methods == {"explore": "none", "explore+rnd": "rnd", "mine": "none", "random": "none"}
    chosen = planned(tmp_path, STUDY.replace("[settings]", '[settings]\nprotocol = "db"'))
    assert not any(task.config.sticky for task in chosen)
    (tmp_path / "study.toml").write_text(STUDY.replace('"box"', '"sticky"'))
    refused = command("sweep", tmp_path / "study.toml", "--out", tmp_path / "study", "--dry-run")
    assert refused.status == 2 and "are both sticky" in refused.err


def test_a_goal_on_the_best_score_counts_missing_searches_and_no_policy(tmp_path):
    tasks = planned(tmp_path, STUDY)
    record_plan(tasks, tmp_path / "study")
    make_search(tasks[1].folder.path, {110: 400, 205: 2500, 320: 2600}, bonus="rnd")
    rows = [row for row in records(tmp_path / "study", "--exploration") if row["variant"] == "sticky"]
    assert {row["method"]: row["solved"] for row in rows} == {"explore": 0, "explore+rnd": 1, "mine": 0}
    assert [row["steps_to_solve"] for row in rows if row["solved"]] == [205]
    assert {row["method"] for row in records(tmp_path / "study") if row["notes"]} == {"random"}


def test_the_disk_estimate_of_a_search_follows_its_archive(tmp_path):
    def gigabytes(size):
        flags = ["--bonuses", "cells-position", "--games", "Venture", "--seeds", 1, "--set", f"archive_size={size}"]
        return float(
            re.search(r"roughly (\S+) GB", command("sweep", "search", "--out", tmp_path, "--dry-run", *flags).out)[1]
        )

    assert gigabytes(1000) < 0.03 < 0.1 < gigabytes(10_000) < 0.3
