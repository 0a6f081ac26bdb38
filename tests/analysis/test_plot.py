import contextlib
import math
from xml.etree import ElementTree

import pytest

from tests.analysis.synthetic import command, make_run, store_settings, without_drawing
from tests.support import DATA, read_rows


def plotted(folder, *flags, columns=("group", "x", "mean", "runs"), drawn=False):
    with contextlib.nullcontext() if drawn else without_drawing():
        result = command("plot", folder, "--out", folder / "figure.svg", *flags)
    assert result.status == 0, result.err
    rows = [[row[name] for name in columns] for row in read_rows(folder / "figure.csv")]
    return [[float(cell) if cell[:1].isdigit() else cell for cell in row] for row in rows]


def words_in(folder):
    texts = ElementTree.parse(folder / "figure.svg").findall(".//{*}text")
    return " ".join("".join(text.itertext()) for text in texts)


def test_curves_are_means_within_bins_with_a_band_over_seeds(tmp_path):
    make_run(tmp_path / "a", [0, 2, 4, 6], seed=0)
    make_run(tmp_path / "b", [2, 4, 10, 12], seed=1)
    make_run(tmp_path / "c", [1, 2], preset="random")
    assert plotted(tmp_path, "--bins", 2, columns=("group", "x", "mean", "low", "high", "runs"), drawn=True) == [
        ["db", 150, 2, 2 - math.sqrt(2), 2 + math.sqrt(2), 2],
        ["db", 350, 8, 8 - math.sqrt(18), 8 + math.sqrt(18), 2],
        ["random", 0, 1.5, "", "", 1],
        ["random", 400, 1.5, "", "", 1],
    ]
    assert "averaged within 2 equal bins of steps" in words_in(tmp_path)


def test_a_short_run_is_not_extended_and_is_marked(tmp_path):
    make_run(tmp_path / "a", [1, math.nan, 3, 4], seed=0)
    make_run(tmp_path / "b", [3, 4], seed=1, state="stopped")
    assert plotted(tmp_path) == [["db", 100, 2, 2], ["db", 200, 3, 2], ["db", 300, 3, 1], ["db", 400, 4, 1]]
    assert plotted(tmp_path, "--bins", "1e9") == plotted(tmp_path, drawn=True)
    for words in ("Dotted", "Unfinished", "unequal length"):
        assert words in words_in(tmp_path)


def test_any_column_axis_and_setting(tmp_path):
    make_run(tmp_path / "a", [1], columns={"ev": [0.25]}, gae_lambda=0.5)
    make_run(tmp_path / "b", [1], columns={"ev": [0.75]})
    rows = plotted(tmp_path, "--y", "ev", "--x", "frames", "--group-by", "lambda")
    assert rows == [["gae_lambda=0.5", 400, 0.25, 1], ["gae_lambda=0.95", 400, 0.75, 1]]
    assert plotted(tmp_path, "--y", "ev", "--x", "time", "--group-by", "variant", drawn=True) == [["clean", 2, 0.5, 2]]
    assert "Different methods or variants are averaged" in words_in(tmp_path)


def test_names_stay_text(tmp_path):
    make_run(tmp_path / "a", comments=r"$\nonsense{$ <b>&")
    plotted(tmp_path, "--group-by", "comments", drawn=True)
    assert r"comments=$\nonsense{$ <b>&" in words_in(tmp_path)


def test_letters_that_the_font_lacks_get_a_note_unless_the_viewer_picks_the_font(tmp_path):
    store_settings(make_run(tmp_path / "run"), {"env": "迷-v0"})
    assert "The font lacks some letters" in command("plot", tmp_path, "--out", tmp_path / "a.png").err
    assert command("plot", tmp_path, "--out", tmp_path / "a.svg").err == ""


@pytest.mark.parametrize(("name", "signature"), [("a.png", b"\x89PNG"), ("new/a.pdf", b"%PDF")])
def test_formats(tmp_path, name, signature):
    assert command("plot", DATA / "original-run", "--out", tmp_path / name).status == 0
    assert (tmp_path / name).read_bytes().startswith(signature)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--y", "eprw"], "Did you mean eprew?"),
        (["--y", "ev"], "no run has a value of ev"),
        (["--group-by", "gama"], "Did you mean gamma?"),
        (["--bins", "0"], "at least 1"),
        (["--out", "a.gif"], ".png or .svg or .pdf"),
        (["--out", "run/progress.csv/a.png"], "cannot write"),
        (["--out", "run/progress.png"], "progress.csv exists"),
        ([], "plot.png exists"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(tmp_path, monkeypatch, flags, cause):
    make_run(tmp_path / "run", [1], columns={"ev": [None]})
    monkeypatch.chdir(tmp_path)
    if not flags:
        (tmp_path / "plot.png").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    result = command("plot", "run", *flags)
    assert (result.status, cause in result.err) == (2, True), result.err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
