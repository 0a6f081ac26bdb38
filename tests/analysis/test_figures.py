"""The flags that fit `ppo-db plot` to a paper."""

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

from ppo_db.analysis.figures.bands import band_of
from ppo_db.analysis.figures.colours import colours_of, method_colours
from ppo_db.analysis.reading.loading import read_runs
from ppo_db.analysis.reading.plan import Planned, extend_plan
from ppo_db.config.bonuses.table import BUILT_IN
from tests.analysis.synthetic import command, make_run
from tests.analysis.test_plot import plotted


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    for env in ("Pong", "Alien"):
        make_run(folder / f"{env}-icm", [-1, 20_000], env=env, bonus="icm")
        for lr in (0.1, 0.2):
            make_run(folder / f"{env}-{lr}", [1, 2], env=env, lr=lr)
    return folder


@pytest.fixture
def draw(runs, tmp_path, monkeypatch):
    """The figure that `plot` would save."""
    saved = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: saved.append(figure))

    def figure_of(*flags, folder=runs):
        result = command("plot", folder, "--out", tmp_path / "a.pdf", *flags)
        assert result.status == 0, result.err
        return saved.pop()

    return figure_of


def legend_of(figure):
    (legend,) = figure.legends
    return {text.get_text(): line.get_color() for text, line in zip(legend.texts, legend.get_lines(), strict=True)}


def test_the_bootstrap_band_matches_scipy_among_the_runs_that_reach_a_point():
    values = np.random.default_rng(0).exponential(size=(12, 3))
    values[6:, 1] = values[1:, 2] = np.nan
    _, low, high = band_of(values, "ci")
    for point, count in enumerate([12, 6]):
        expected = stats.bootstrap([values[:count, point]], np.mean, method="percentile", rng=1).confidence_interval
        assert (low[point], high[point]) == pytest.approx(expected, abs=0.05 * np.ptp(expected))
    assert np.isnan([low[2], high[2]]).all()


def test_the_numbers_follow_the_band(tmp_path):
    for seed, score in enumerate([1, 2, 3, 4, 90]):
        make_run(tmp_path / f"run-{seed}", [score], seed=seed)
    assert plotted(tmp_path, "--band", "quartiles", columns=("mean", "median", "low", "high")) == [[20, 3, 2, 4]]
    rows = plotted(tmp_path, "--band", "seeds", columns=("mean", "runs", "run"), drawn=True)
    assert (rows[0], rows[-1], len(rows)) == ([20, 5, ""], [90, 1, str(tmp_path / "run-4")], 6)


def test_bins_are_equal_on_the_axis_that_is_shown(tmp_path):
    make_run(tmp_path / "run", [1, 3, 5, 7], columns={"tcount": [10, 90, 200, 1000]})
    assert plotted(tmp_path, "--bins", 2, "--log-x", columns=("x", "mean"), drawn=True) == [[50, 2], [600, 6]]
    assert plotted(tmp_path, "--bins", 2, "--xlim", ",100", columns=("x", "mean")) == [[10, 1], [90, 3], [200, 5]]


def test_size_words_order_and_limits(draw):
    figure = draw(
        *("--size", "8.382x6.35cm", "--title", "$Two$ games", "--xlabel", "time", "--ylabel", "return"),
        *("--label", "db, lr=0.2=Ours", "--label", "Pong=Tennis", "--order", "icm,db, lr=0.2,Pong"),
        *("--xlim", "1e2,", "--ylim", "-21,21", "--colour", "icm=teal", "--no-footnote"),
    )
    first, second = figure.axes
    assert figure.get_size_inches() == pytest.approx([3.3, 2.5])
    assert list(legend_of(figure)) == ["icm", "Ours", "db, lr=0.1"]
    assert legend_of(figure)["icm"] == "teal"
    assert [first.get_title(), second.get_title()] == ["Tennis", "Alien"]
    assert (first.get_xlabel(), first.get_ylabel(), first.get_xlim()[0]) == ("time", "return", 100)
    assert second.get_ylim() == (-21, 21)
    assert [text.get_text() for text in figure.texts] == ["$Two$ games", ""]


def test_at_a_columns_width_all_text_is_legible_inside_and_apart(draw):
    figure = draw("--size", 3.3, "--log-y", "--label", f"icm={'a long name ' * 9}", "--title", "A long title " * 7)
    texts = [text for text in figure.findobj(Text) if text.get_text()]
    assert min(text.get_fontsize() for text in texts) >= 6
    assert "Values of 0 and below are not drawn" in figure.texts[-1].get_text().replace("\n", " ")
    with matplotlib.rc_context({"text.hinting": "no_hinting"}):
        figure.set_dpi(300)
        boxes = [part.get_tightbbox() for part in (*figure.axes, *figure.legends, *figure.texts)]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 5


def test_a_method_keeps_its_colour_in_any_company(draw, runs):
    assert legend_of(draw(folder=runs / "Pong-icm"))["icm"] == legend_of(draw("--order", "icm"))["icm"]
    names = [*BUILT_IN, "none", "random", "mine:Bonus"]
    together = colours_of(names)
    assert together == {name: colours_of([name])[name] for name in names}
    assert len(set(colours_of([*names, *"abcdefg"]).values())) == len(names) + 7


def test_any_part_of_a_study_has_the_colours_of_the_whole(tmp_path):
    methods = [f"method{number}" for number in range(8)]
    extend_plan(tmp_path, [Planned(f"Pong/clean/{name}-0", "Pong", "clean", name, 0) for name in methods])
    alone = [method_colours(read_runs([tmp_path / f"Pong/clean/{name}-0"], None))[name] for name in methods]
    assert alone == [colours_of(methods)[name] for name in methods]
    assert len(set(alone)) == len(methods)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--size", "330x240"], "of 1 to 30 inches"),
        (["--size", "wide"], "is not a number"),
        (["--size", "3.3x1"], "no room"),
        (["--font-size", "1e9"], "from 4 to 32"),
        (["--ylim", "5,1"], "lower limit first"),
        (["--ylim", "nan,1"], "is not a number"),
        (["--xlim", "0,9", "--log-x"], "cannot reach 0"),
        (["--order", "imc"], "Choose from: db, lr=0.1; db, lr=0.2; icm"),
        (["--label", "Pongg=P"], "Did you mean Pong?"),
        (["--label", "db, lr=0.1"], "has no value"),
        (["--colour", "icm=blurple"], "such as teal"),
        (["--visits", "--band", "ci"], "--band is for curves"),
    ],
)
def test_bad_flags_are_named(runs, tmp_path, flags, cause):
    result = command("plot", runs, "--out", tmp_path / "a.pdf", *flags)
    assert (result.status, cause in result.err, list(tmp_path.iterdir())) == (2, True, []), result.err
