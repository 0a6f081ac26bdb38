"""The table of `ppo-db stats --by-method`: each method's final result on each game, and over all games."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ppo_db.analysis.naming import Naming
from ppo_db.analysis.reading.logged_run import BEST_SCORE, Run, differ_in_length
from ppo_db.analysis.reading.methods import grouped, method_order
from ppo_db.analysis.reading.protocols import protocol_notes
from ppo_db.analysis.results.aggregates import RESAMPLES, Estimate, mean_estimate
from ppo_db.analysis.results.comparison import Aggregate, Cell, Comparison, decimals_of
from ppo_db.analysis.results.exploration import COVERAGE, games_without_score
from ppo_db.analysis.tables.text_tables import TextTable
from ppo_db.analysis.text import counted, fixed, listed

_SCORE, _COVERAGE = "final_score", "coverage"
_OF_SEARCHES = {_SCORE: BEST_SCORE, _COVERAGE: "search_coverage"}
_FLAG = "†"
_HUMAN_SCALE = "random play is 0 and a human 1, by published scores of games that may last 108,000 frames"
_ABOUT_SEARCHES = "A search returns to saved states, so its results cannot be compared with a policy's."


class _Column(NamedTuple):
    heading: str
    texts: dict[str, str]  # By method.
    best: set[str]
    notes: list[str]


class MethodTables:
    """Makes one table of the policies and another of the searches, so that nothing ranks them together."""

    def __init__(self, runs: Sequence[Run]) -> None:
        kinds, unpaid = grouped(runs, lambda run: run.is_search), games_without_score(runs)
        self._tables = [_MethodTable(kinds[is_search], unpaid) for is_search in sorted(kinds)]

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for table in self._tables for name in table.names()))

    def records(self, naming: Naming) -> list[dict[str, Any]]:
        return [row for table in self._tables for row in table.records(naming)]

    def texts(self, naming: Naming, digits: int | None) -> list[TextTable]:
        return [table.text(naming, digits) for table in self._tables]


class _MethodTable:
    """Compares methods by score, or by coverage in the `unpaid` games, which give no reward, such as mazes."""

    def __init__(self, runs: Sequence[Run], unpaid: set[str]) -> None:
        games = sorted({run.evaluation["episodes"] for run in runs if run.evaluation})
        unpaid = set() if games else unpaid
        self._has_searches = runs[0].is_search
        score_of = Run.best_score if self._has_searches else Run.final_score
        self._title = f"Scores in {' or '.join(map(str, games))} evaluation episodes" if games else "Final scores"
        self._protocols = protocol_notes(runs)
        self._comparisons = {
            _SCORE: Comparison([run for run in runs if run.game not in unpaid], score_of),
            _COVERAGE: Comparison([run for run in runs if run.game in unpaid], lambda run: run.latest(COVERAGE)),
        }
        if self._has_searches:
            self._title = "Scores of searches' best routes" if self._comparisons[_SCORE].tasks else "Searches' coverage"
        elif not self._comparisons[_SCORE].tasks:
            self._title = "Coverage"
        self._methods = sorted({run.method for run in runs if run.game}, key=method_order)
        self._places = [place for comparison in self._comparisons.values() for place in comparison.tasks]
        self._has_variants = any(variant != "clean" for _, variant in self._places)

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._methods, *(name for place in self._places for name in place)]))

    def records(self, naming: Naming) -> list[dict[str, Any]]:
        """Returns a row per game, variant and method, and then one per variant and method over all games."""
        rows = []
        for measure, game, variant, cells in self._games(naming):
            for method, cell in cells.items():
                estimate = mean_estimate(cell.scores.tolist()) if cell.scores.size else None
                name = _OF_SEARCHES[measure] if self._has_searches else measure
                place = naming.label(game), naming.label(variant), naming.label(method), name
                rows.append(_record(place, cell.scores.size, estimate, cell.spread, cell.marks, cell.protocol))
        for measure, aggregate in self._aggregates():
            by_place = self._comparisons[measure].cells
            for method in naming.ordered(aggregate.interquartile_means):
                runs = sum(by_place[game, aggregate.variant, method].scores.size for game in aggregate.scaled_games)
                name = "iqm_human" if aggregate.has_human_scores else f"iqm_{measure}"
                place = "", naming.label(aggregate.variant), naming.label(method), name
                rows.append(_record(place, runs, aggregate.interquartile_means[method], None, aggregate.notes))
        return rows

    def text(self, naming: Naming, digits: int | None) -> TextTable:
        """The table has a row per method, unless there are more games than methods."""
        games = list(self._games(naming))
        counts = {cell.scores.size for *_, cells in games for cell in cells.values()} - {0}
        columns = [self._game_column(*game, naming, digits, with_counts=len(counts) > 1) for game in games]
        columns += [self._aggregate_column(*one, naming, digits) for one in self._aggregates()]
        methods = naming.ordered(self._methods)
        runs = counted(min(counts), "finished run") if len(counts) == 1 else "finished runs (their number)"
        notes = [*dict.fromkeys(note for column in columns for note in column.notes), *self._protocols]
        table = TextTable(
            title=self._title,
            subtitle=f"mean ± standard deviation over {runs}" if max(counts, default=0) > 1 else f"of {runs}",
            headings=["method", *(column.heading for column in columns)],
            rows=[[naming.label(method), *(column.texts.get(method, "") for column in columns)] for method in methods],
            bold={(methods.index(method) + 1, index) for index, one in enumerate(columns, 1) for method in one.best},
            notes=[_ABOUT_SEARCHES, *notes] if self._has_searches else notes,
        )
        return transposed(table) if len(games) > len(methods) else table

    def _games(self, naming: Naming) -> Iterator[tuple[str, str, str, dict[str, Cell]]]:
        """Yields each game's measure, its name, its variant and the cell of each method."""
        for game, variant in naming.ordered(naming.ordered(self._places, lambda at: at[1]), lambda at: at[0]):
            measure = _SCORE if (game, variant) in self._comparisons[_SCORE].tasks else _COVERAGE
            cells = self._comparisons[measure].cells
            methods = [method for method in naming.ordered(self._methods) if (game, variant, method) in cells]
            yield measure, game, variant, {method: cells[game, variant, method] for method in methods}

    def _aggregates(self) -> Iterator[tuple[str, Aggregate]]:
        """Yields the aggregates over several games. One over a single game would only repeat that game's column."""
        for measure, comparison in self._comparisons.items():
            yield from ((measure, one) for one in comparison.aggregates() if len(one.scaled_games) > 1)

    def _game_column(
        self,
        measure: str,
        game: str,
        variant: str,
        cells: dict[str, Cell],
        naming: Naming,
        digits: int | None,
        *,
        with_counts: bool,
    ) -> _Column:
        place = naming.place(game, variant if self._has_variants else "")
        means = {method: cell.mean for method, cell in cells.items() if cell.mean is not None}
        decimals = decimals_of(cells.values()) if digits is None else digits
        texts, gaps = {}, collections.defaultdict(list)
        for method, cell in cells.items():
            marks = [mark for mark in cell.marks if mark != "single seed"]  # The number of runs already shows that.
            texts[method] = _cell_text(cell, decimals, with_counts) + (_FLAG if marks else "")
            gaps[", ".join(marks)].append(naming.label(method))
        notes = [f"{_FLAG} {place}, {gap}: {'; '.join(methods)}." for gap, methods in gaps.items() if gap]
        if differ_in_length(run for cell in cells.values() for run in cell.learners):
            notes.append(f"The runs on {place} differ in length.")
        best = set() if notes else _best(means, decimals)  # With gaps, the highest mean need not be the best method's.
        is_labelled = measure == _COVERAGE and bool(self._comparisons[_SCORE].tasks)
        return _Column(f"{place} (coverage)" if is_labelled else place, texts, best, notes)

    def _aggregate_column(self, measure: str, aggregate: Aggregate, naming: Naming, digits: int | None) -> _Column:
        kind = "human" if aggregate.has_human_scores else "min-max"
        heading = f"IQM ({kind}{' coverage' if measure == _COVERAGE else ''})"
        heading = naming.place(heading, aggregate.variant if self._has_variants else "")
        decimals, means = 2 if digits is None else digits, aggregate.interquartile_means
        scale = _HUMAN_SCALE if aggregate.has_human_scores else "the worst run is 0 and the best 1"
        note = (
            f"{heading} is the interquartile mean over {listed(list(map(naming.label, aggregate.scaled_games)))}, "
            f"where {scale}. Brackets are 95% intervals from {RESAMPLES:,} stratified bootstrap resamples."
        )
        texts = {method: _estimate_text(mean, decimals) for method, mean in means.items()}
        best = _best({method: mean.value for method, mean in means.items()}, decimals)
        return _Column(heading, texts, set() if aggregate.notes else best, [" ".join([note, *aggregate.notes])])


def transposed(table: TextTable) -> TextTable:
    """Swaps the rows and columns of a table of methods and games."""
    (corner, *headings), *rows = map(list, zip(table.headings, *table.rows, strict=True))
    headings.insert(0, "game" if corner == "method" else "method")
    return table._replace(headings=headings, rows=rows, bold={(column, row) for row, column in table.bold})


def _record(
    place: tuple[str, ...],
    runs: int,
    estimate: Estimate | None,
    spread: float | None,
    notes: list[str],
    protocol: str = "",
) -> dict[str, Any]:
    value, low, high = estimate or (None, None, None)
    fields = dict(zip(("game", "variant", "method", "measure"), place, strict=True))
    figures = {"runs": runs, "value": value, "std": spread, "low": low, "high": high}
    return fields | figures | {"notes": ", ".join(notes), "protocol": protocol}


def _cell_text(cell: Cell, decimals: int, with_count: bool) -> str:
    if cell.mean is None:
        return ""
    spread = "" if cell.spread is None else f" ± {fixed(cell.spread, decimals)}"
    return fixed(cell.mean, decimals) + spread + (f" ({cell.scores.size})" if with_count else "")


def _estimate_text(estimate: Estimate, decimals: int) -> str:
    value, *ends = (fixed(number, decimals) for number in estimate if number is not None)
    return f"{value} [{', '.join(ends)}]" if ends else value


def _best(means: dict[str, float], decimals: int) -> set[str]:
    """Returns the methods with the highest rounded mean, or none if all methods tie."""
    shown = {method: round(mean, decimals) for method, mean in means.items()}
    best = {method for method, mean in shown.items() if mean == max(shown.values())}
    return best if len(best) < len(means) else set()
