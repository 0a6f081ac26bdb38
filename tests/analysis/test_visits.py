"""Visit maps, in `ppo-db plot --visits` and in the report."""

import re

import numpy as np
import pytest

from ppo_db.analysis.figures.visit_maps import make_maps
from ppo_db.analysis.reading.loading import read_runs
from ppo_db.cli.figure_flags import read_limits
from tests.analysis.synthetic import command, make_run, store_visits
from tests.analysis.test_report import report


def only_game(folder):
    (game,), notes = make_maps(read_runs([folder], None))
    assert notes == []
    return game


def test_methods_share_a_grid_and_show_their_median_seed(tmp_path):
    for seed, cells in enumerate([3, 1, 2]):
        store_visits(make_run(tmp_path / f"db-{seed}", seed=seed), {(x - 1, 5): 10 + x for x in range(cells)})
    store_visits(make_run(tmp_path / "db-3", seed=3, state="stopped"), {(-1, 5): 1})
    store_visits(make_run(tmp_path / "icm", bonus="icm"), {(-1, 6): 7})
    game = only_game(tmp_path)
    assert [(one.run.method, one.run.seed, one.runs, one.cells.tolist()) for one in game.maps] == [
        ("db", 2, 3, [[10, 11, 0], [0, 0, 0]]),
        ("icm", 0, 1, [[0, 0, 0], [7, 0, 0]]),
    ]
    assert game.known.tolist() == [[True, True, True], [True, False, False]]

    assert command("plot", tmp_path, "--visits", "--out", tmp_path / "maps.svg").status == 0
    texts = re.findall(r">([^<>]+)</text>", (tmp_path / "maps.svg").read_text())
    assert {"db", "2 cells", "seed 2, median of 3", "icm", "1 cell", "seed 0"} <= set(texts)
    command("plot", tmp_path, "--visits", "--out", tmp_path / "maps.svg", "--label", "icm=ICM", "--order", "icm")
    assert re.findall(r">(db|ICM)</text>", (tmp_path / "maps.svg").read_text()) == ["ICM", "db"]
    assert 'id="visits"' in report(tmp_path)


def test_montezumas_rooms_lie_as_in_the_game(tmp_path):
    store_visits(make_run(tmp_path / "run", env="MontezumaRevenge"), {(77, 235, 1): 1, (0, 235, 6): 3})
    game = only_game(tmp_path)
    assert [room[:3] for room in game.rooms] == [(1, 0, 0), (6, 54, 41)]
    cells = game.maps[0].cells
    assert {(y, x): cells[y, x] for y, x in np.argwhere(cells).tolist()} == {(20, 20): 1, (74, 41): 3}


def test_any_key_with_a_room_gets_a_panel_for_each(tmp_path):
    store_visits(make_run(tmp_path / "run"), {(0, 0, 7): 1, (2, 1, 30): 5}, key="place")
    assert only_game(tmp_path).maps[0].cells.tolist() == [[1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 5]]
    store_visits(make_run(tmp_path / "run/many"), {(0, 0, room): 1 + room for room in range(100)}, key="place")
    (game,), notes = make_maps(read_runs([tmp_path / "run/many"], None))
    assert [room.number for room in game.rooms] == list(range(36, 100)) and "64 most visited of 100" in notes[0]


@pytest.mark.parametrize(
    ("measure", "steps", "cells", "heading"),
    [
        ("visits", "300,", [[0, 6]], "where each agent went in steps 300 to 900"),
        ("bonus", ",", [[3, 0.5]], "where the bonus was paid in 900 steps"),
        ("deaths", ",400", [[1, 0]], "where each agent died in 600 steps"),
        ("rewards", ",", [[0, -100]], "where each agent got rewards in 900 steps"),
    ],
)
def test_other_measures_and_ranges_of_steps(tmp_path, measure, steps, cells, heading):
    periods = {(0, 0): (2, 6, 1, 0), (1, 0): (2, 2, 0, 0)}, {(1, 0): (2, 2, 0, -100)}, {(1, 0): (4, 0, 3, 0)}
    store_visits(make_run(tmp_path / "run"), *periods)
    (game,), _ = make_maps(read_runs([tmp_path], None), measure, read_limits(steps))
    assert game.maps[0].cells.tolist() == [cells[0][-game.known.shape[1] :]]
    assert (
        command("plot", tmp_path, "--visits", "--of", measure, "--steps", steps, "--out", tmp_path / "a.svg").status
        == 0
    )
    assert heading in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("name", "start"), [("maps.png", b"\x89PNG"), pytest.param("maps.pdf", b"%PDF", marks=pytest.mark.exhaustive)]
)
def test_a_vast_world_is_drawn_in_larger_cells(tmp_path, name, start):
    store_visits(make_run(tmp_path / "run"), {(0, 0): 1, (1, 0): 2, (10**12, 3): 4})
    cells = only_game(tmp_path).maps[0].cells
    assert (cells.shape, cells[0, 0], cells[0, -1]) == ((1, 200), 3, 4)
    assert command("plot", tmp_path, "--visits", "--out", tmp_path / name).status == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_what_has_no_map_is_explained(tmp_path):
    store_visits(make_run(tmp_path / "four"), {(1, 2, 3, 4): 1})
    make_run(tmp_path / "damaged").visits.write_text("not an archive")
    result = command("plot", tmp_path, "--visits", "--out", tmp_path / "maps.png")
    assert result.status == 2
    page = report(tmp_path)
    for cause in ("visits.npz is left out", "No map for 1 run"):
        assert cause in result.err
        assert cause in page
    assert "Give a run --coverage-key" in result.err
    assert "--y is for curves" in command("plot", tmp_path, "--visits", "--y", "coverage").err
