"""Compares methods by their final scores. Only finished runs count, and every run that is left out is marked."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppo_db.analysis.reading.logged_run import Run, differ_in_length
from ppo_db.analysis.reading.methods import (
    ENV_SETTINGS,
    GRID_SETTINGS,
    grouped,
    method_order,
    setting_names,
    setting_text,
)
from ppo_db.analysis.results.aggregates import (
    Estimate,
    Reference,
    interquartile_mean,
    probability_of_improvement,
    reference_scores,
)
from ppo_db.analysis.results.summary import marks_of
from ppo_db.analysis.text import decimals_for, listed, natural_order
from ppo_db.config.variants import variant_order


class Cell(NamedTuple):
    """The final scores of one method's seeds on one game and variant."""

    scores: np.ndarray
    marks: list[str]
    is_random_play: bool
    learners: list[Run]  # The runs behind the scores, or none for random play, whose length does not matter.
    protocol: str

    @property
    def mean(self) -> float | None:
        return float(self.scores.mean()) if self.scores.size else None

    @property
    def spread(self) -> float | None:
        return float(self.scores.std(ddof=1)) if self.scores.size > 1 else None


@dataclasses.dataclass
class Aggregate:
    """The methods' results over all games of one variant."""

    variant: str
    methods: list[str]
    games: list[str]  # The games that every method has finished.
    scaled_games: list[str]  # The games whose scores can be normalised for the interquartile mean.
    has_human_scores: bool
    interquartile_means: dict[str, Estimate]
    scores: dict[str, list[np.ndarray]]  # Each method's final scores on each of `games`.
    notes: list[str]

    @functools.cached_property
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """Compares every pair of methods. That is slow, so it waits until something shows it."""
        chances = {}
        for one, other in itertools.combinations(self.methods if self.games else (), 2):
            chance = chances[one, other] = probability_of_improvement(self.scores[one], self.scores[other])
            bounds = (None if bound is None else 1 - bound for bound in (chance.high, chance.low))
            chances[other, one] = Estimate(1 - chance.value, *bounds)
        return chances


def decimals_of(cells: Iterable[Cell]) -> int:
    """Returns the number of decimals that all the cells of one game show."""
    return decimals_for(figure for cell in cells for figure in (cell.mean, cell.spread) if figure is not None)


def _cell(runs: Sequence[Run], score_of: Callable[[Run], float | None]) -> Cell:
    scores = {run: score for run in runs if run.state == "finished" and (score := score_of(run)) is not None}
    is_random_play = runs[0].is_random_play
    marks = ["single seed"] if len(scores) == 1 else []
    marks += marks_of(runs, scores, check_lengths=not is_random_play)
    if unscored := sum(run.state == "finished" for run in runs) - len(scores):
        lack = "with no result" if runs[0].is_search else "with no late episode"
        marks.append(f"{unscored} {lack if runs[0].evaluation is None else 'not evaluated'}")
    protocol = " ".join(dict.fromkeys(run.protocol for run in scores))
    return Cell(
        np.array(list(scores.values())), marks, is_random_play, [] if is_random_play else list(scores), protocol
    )


def _differ_in_length(cells: Iterable[Cell]) -> bool:
    return differ_in_length(run for cell in cells for run in cell.learners)


class Comparison:
    def __init__(self, runs: Sequence[Run], score_of: Callable[[Run], float | None] = Run.final_score) -> None:
        self._runs = [run for run in runs if run.game]
        seeds = grouped(self._runs, lambda run: (run.game, run.variant, run.method))
        self.cells = {place: _cell(members, score_of) for place, members in seeds.items()}
        self.methods = sorted({method for _, _, method in seeds}, key=method_order)
        self.tasks = sorted({place[:2] for place in seeds}, key=lambda task: (task[0], variant_order(task[1])))

    def aggregates(self) -> list[Aggregate]:
        """Aggregates each variant. Envs with no human score are kept apart, and need at least two methods."""
        if any(run.is_search for run in self._runs):  # Humans and random play could not restore states.
            return []
        variants = sorted({variant for _, variant in self.tasks}, key=variant_order)
        aggregates = (self._aggregate(variant, human) for human in (True, False) for variant in variants)
        return [one for one in aggregates if len(one.methods) >= (1 if one.has_human_scores else 2)]

    def decimals(self, game: str, variant: str) -> int:
        return decimals_of(cell for place, cell in self.cells.items() if place[:2] == (game, variant))

    def differing_settings(self) -> dict[str, dict[str, list[str]]]:
        """Lists each method's values of every setting that varies. For random play, only the env's settings count."""
        table = {}
        ours = [run for run in self._runs if not run.is_peer]
        for name in setting_names(ours):
            runs = [run for run in ours if name in run.settings and (name in ENV_SETTINGS or not run.is_random_play)]
            methods = grouped(runs, lambda run: run.method)
            values = {method: {setting_text(run.settings[name]) for run in methods[method]} for method in methods}
            if name not in GRID_SETTINGS and len(set().union(*values.values())) > 1:
                table[name] = {method: sorted(texts, key=natural_order) for method, texts in values.items()}
        return table

    def _scores(self, game: str, variant: str, method: str) -> np.ndarray:
        cell = self.cells.get((game, variant, method))
        return cell.scores if cell else np.zeros(0)

    def _worst_and_best(self, game: str, variant: str) -> Reference:
        """Outside Atari, the worst run stands in for random play, and the best run for a human."""
        scores = np.concatenate([self._scores(game, variant, method) for method in self.methods])
        return Reference(float(scores.min()), float(scores.max()))

    def _aggregate(self, variant: str, has_human_scores: bool) -> Aggregate:
        references = reference_scores()
        tried = [game for game, name in self.tasks if name == variant and (game in references) == has_human_scores]
        methods = [m for m in self.methods if any(self._scores(game, variant, m).size for game in tried)]
        games = [game for game in tried if methods and all(self._scores(game, variant, m).size for m in methods)]
        scores = {method: [self._scores(game, variant, method) for game in games] for method in methods}
        scales = {game: references[game] if has_human_scores else self._worst_and_best(game, variant) for game in games}
        scales = {game: scale for game, scale in scales.items() if scale.random != scale.human}
        means = {
            method: interquartile_mean([scales[g].normalise(self._scores(g, variant, method)) for g in scales])
            for method in (methods if scales else ())
        }

        present = {method for game, name, method in self.cells if name == variant and game in tried}
        marked = [
            f"{method} on {game} ({', '.join(marks)})"
            for game, method in itertools.product(games, methods)
            if (marks := self.cells[game, variant, method].marks)
        ]
        notes = {
            "Left out, with no final score": sorted(present.difference(methods)),
            "Left out, since not every method has a final score": [game for game in tried if game not in games],
            "Left out of the IQM, since all runs score the same": [game for game in games if game not in scales],
            "Games with more seeds weigh more in the IQM of": [m for m in means if len(set(map(len, scores[m]))) > 1],
            "Included despite these marks": marked,
            "Not a fair comparison, since the runs differ in length": [
                game for game in games if _differ_in_length(self.cells[game, variant, m] for m in methods)
            ],
        }
        texts = [f"{text}: {listed(cases)}." for text, cases in notes.items() if cases]
        return Aggregate(variant, methods, games, list(scales), has_human_scores, means, scores, texts)
