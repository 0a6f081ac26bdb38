"""Renders one HTML page that compares runs. The page has no script, and loads no other file."""

import collections
from collections.abc import Iterable, Sequence

import jinja2

import ppo_db
from ppo_db.analysis import text
from ppo_db.analysis.figures.colours import method_colours
from ppo_db.analysis.figures.curve_figure import draw
from ppo_db.analysis.figures.curves import SCORE, make_chart
from ppo_db.analysis.figures.leg_figure import LEG_COLUMNS
from ppo_db.analysis.figures.look import Look
from ppo_db.analysis.figures.visit_figure import draw_maps
from ppo_db.analysis.figures.visit_maps import make_maps
from ppo_db.analysis.naming import Naming
from ppo_db.analysis.reading.logged_run import BEST_SCORE, Run
from ppo_db.analysis.reading.protocols import protocol_notes
from ppo_db.analysis.report.exhibits import Exhibits, data_uri
from ppo_db.analysis.results.aggregates import RESAMPLES, Estimate
from ppo_db.analysis.results.comparison import Comparison
from ppo_db.analysis.results.discoveries import DEATH_COLUMNS, pay_for_dying
from ppo_db.analysis.results.exploration import (
    COVERAGE,
    EXPLORATION_COLUMNS,
    explore,
    games_with_sparse_rewards,
    games_without_score,
    has_been_paid,
)
from ppo_db.analysis.results.health import HEALTH_COLUMNS
from ppo_db.analysis.results.robustness import under_noise
from ppo_db.analysis.results.summary import rooms_found, summarise
from ppo_db.analysis.tables.exploration_table import text_table
from ppo_db.analysis.tables.noise_table import noise_table
from ppo_db_rollouts.visits import MEASURES

REPORT_COLUMNS = EXPLORATION_COLUMNS.union(HEALTH_COLUMNS, DEATH_COLUMNS, LEG_COLUMNS)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ppo_db.analysis.report", "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    number=text.number, compact=text.compact, counted=text.counted, listed=text.listed, fixed=text.fixed
)


def render_report(runs: Sequence[Run]) -> str:
    policies, searches = [run for run in runs if not run.is_search], [run for run in runs if run.is_search]
    without_score = games_without_score(policies) | _games_that_never_paid(policies)
    scored = [run for run in policies if run.game not in without_score]
    comparison, exhibits, everything = Comparison(scored), Exhibits(runs), Comparison(runs)
    sparse = games_with_sparse_rewards(runs)
    explored = [result for result in explore(runs) if result.has_exploration_measures or result.game in sparse]
    maps, map_notes = _maps(runs)
    colours = method_colours(runs)
    aggregates = [
        one
        for one in comparison.aggregates()
        if len(comparison.tasks) > 1 or (one.games and len(comparison.methods) > 1)
    ]
    rooms = exhibits.rooms()
    with_bonus = [run for run in runs if run.values("bonus_mean").size]
    positive = all((run.values("bonus_mean") > 0).all() for run in with_bonus)
    return _TEMPLATES.get_template("report.html").render(
        version=ppo_db.__version__,
        runs=[summarise(run) for run in runs],
        states=collections.Counter(run.state for run in runs),
        comparison=comparison,
        has_variants=any(variant != "clean" for _, variant in everything.tasks),
        colours=colours,
        aggregates=aggregates,
        scale=_scale(mean for aggregate in aggregates for mean in aggregate.interquartile_means.values()),
        resamples=RESAMPLES,
        kept=[noise_table(game, Naming()) for game in under_noise(scored)],
        methods=everything.methods,
        settings=everything.differing_settings(),
        exploration=[text_table(result, Naming()) for result in explored],
        exploration_leads=bool(maps or without_score) or any(result.is_exploration_task for result in explored),
        maps=maps,
        timelines=exhibits.timelines(),
        dying=pay_for_dying(runs),
        protocols=protocol_notes(runs),
        coverage_curves=_picture([run for run in runs if run.values(COVERAGE).size], COVERAGE, colours),
        without_score=sorted(without_score),
        has_scores=bool(comparison.tasks) or not (without_score or searches),
        has_searches=any(run.is_search for run in runs),
        searches=Comparison(searches, Run.best_score),
        search_curves=_picture(searches, BEST_SCORE, colours),
        score_curves=_picture(scored, SCORE, colours),
        bonus_curves=_picture(with_bonus, "bonus_mean", colours, log=positive),
        room_curves=_picture([run for entry in rooms for run in entry.runs], "rooms_seen", colours),
        routes=exhibits.routes(),
        audits=exhibits.audits(),
        galleries=exhibits.galleries(),
        rooms=rooms,
        notes=exhibits.notes + map_notes,
    )


def _games_that_never_paid(runs: Sequence[Run]) -> set[str]:
    """Finds the games with rooms in which every score is 0, so that curves and tables of scores would say nothing."""
    paying = {run.game for run in runs if has_been_paid(run)}
    return {run.game for run in runs if rooms_found(run)} - paying


def _maps(runs: Sequence[Run]) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Returns each game's pictures by their measure, and notes. A map without any death or reward is left out."""
    pictures: dict[str, dict[str, str]] = collections.defaultdict(dict)
    notes = []
    for measure in MEASURES:
        # An untrained bonus is much larger, and would outweigh all that was paid later.
        halfway = min((run.steps for run in runs if run.values("bonus_mean").size), default=0) / 2
        games, found = make_maps(runs, measure, (halfway if measure == "bonus" else None, None))
        notes += found
        for world in games:
            if any(one.cells.any() for one in world.maps):
                drawing = draw_maps([world], "png", Naming())
                place = f"{world.game} {world.variant}" + (", for searches" if world.is_of_searches else "")
                pictures[place][measure] = data_uri("image/png", drawing.data)
                notes += drawing.notes
    return pictures, list(dict.fromkeys(notes))


def _picture(runs: Sequence[Run], column: str, colours: dict[str, str], *, log: bool = False) -> str:
    chart = make_chart(runs, column) if runs else None
    if not (chart and chart.panels):
        return ""
    return data_uri("image/svg+xml", draw(chart, "svg", Look(log_y=log, colours=colours)).data)


def _scale(estimates: Iterable[Estimate]) -> tuple[float, float]:
    """Returns the start and length of an axis that holds zero and every interval."""
    ends = [0.0, *(end for estimate in estimates for end in estimate if end is not None)]
    return min(ends), max(ends) - min(ends) or 1.0
