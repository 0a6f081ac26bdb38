"""The tables of `ppo-db stats --exploration` and of the report: one per game, with a row per method."""

from collections.abc import Sequence
from typing import Any

from ppo_db.analysis.naming import Naming
from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.results.exploration import Arrival, GameResult, MethodResult, Spread, explore
from ppo_db.analysis.tables.text_tables import TextTable, mean_and_range
from ppo_db.analysis.text import compact, decimals_for
from ppo_db.errors import UsageError


class ExplorationTables:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._results = explore(runs)
        if not self._results:
            raise UsageError(
                "no run has a goal, or has finished with coverage or a first reward to show. Wait for the runs, "
                'train with --coverage-key, or give a study\'s game a goal: solved = {column = "eprew", at = 0.9}.'
            )

    def names(self) -> list[str]:
        rows = [(result.game, result.variant, row.method) for result in self._results for row in result.methods]
        return list(dict.fromkeys(name for row in rows for name in row))

    def texts(self, naming: Naming, digits: int | None) -> list[TextTable]:
        return [text_table(one, naming, digits) for one in naming.ordered(self._results, lambda one: one.game)]

    def records(self, naming: Naming) -> list[dict[str, Any]]:
        """Returns a row of plain numbers per game, variant and method. All rows have the same fields."""
        infos = _info_names(self._results)
        return [
            {
                "game": naming.labels.get(result.game, result.game),
                "variant": naming.labels.get(result.variant, result.variant),
                "method": naming.labels.get(method.method, method.method),
                "search": result.is_of_searches,
                "goal": str(result.goal or ""),
                "seeds": method.seeds,
                **_fields(method.solved, "solved", "steps_to_solve", "steps_to_solve_is_lower_bound"),
                "share_solved": method.solved.seeds / method.seeds if method.solved else None,
                **_fields(method.rewarded, "rewarded", "steps_to_first_reward", "steps_to_first_reward_is_lower_bound"),
                **_fields(method.final_score, "final_score", "final_score_min", "final_score_max"),
                **_fields(method.best_score, "best_score", "best_score_min", "best_score_max"),
                **_fields(method.coverage, "coverage", "coverage_min", "coverage_max"),
                **_fields(method.rooms, "rooms", "rooms_min", "rooms_max"),
                **{name: method.infos.get(name) for name in infos},
                "notes": ", ".join(method.marks),
                "protocol": " ".join(result.protocols),
            }
            for result in naming.ordered(self._results, lambda result: result.game)
            for method in naming.ordered(result.methods, lambda method: method.method)
        ]


def text_table(result: GameResult, naming: Naming, digits: int | None = None) -> TextTable:
    """Formats one game's results, and leaves out the columns that no method fills."""
    methods = naming.ordered(result.methods, lambda method: method.method)
    kind = "search" if result.is_of_searches else "method"
    columns = {
        kind: [naming.label(method.method) for method in methods],
        "solved": [f"{method.solved.seeds}/{method.seeds}" if method.solved else "" for method in methods],
        "seeds": ["" if method.solved else str(method.seeds) for method in methods],
        "steps to solve": [_steps(method.solved) for method in methods],
        "first reward": list(map(_first_reward, methods)),
        "final score": _means_and_ranges([method.final_score for method in methods], digits),
        "best route's score": _means_and_ranges([method.best_score for method in methods], digits),
        "coverage": _means_and_ranges([method.coverage for method in methods], digits),
        "rooms": _means_and_ranges([method.rooms for method in methods], digits),
    }
    for name in _info_names([result]):
        columns[name] = _means_and_ranges(
            [(one.infos[name],) if name in one.infos else None for one in methods], digits
        )
    filled = {heading: cells for heading, cells in columns.items() if any(cells) or heading == kind}
    place = naming.place(result.game, "" if result.variant == "clean" else result.variant)
    return TextTable(
        title=f"Searches of {place}" if result.is_of_searches else place,
        subtitle=f"solved when {result.goal}" if result.goal else "",
        headings=list(filled),
        rows=list(map(list, zip(*filled.values(), strict=True))),
        marks=[", ".join(method.marks) for method in methods],
        notes=result.protocols,
    )


def _info_names(results: Sequence[GameResult]) -> list[str]:
    return sorted({name for result in results for method in result.methods for name in method.infos})


def _steps(arrival: Arrival | None) -> str:
    if arrival is None or (arrival.is_lower_bound and not arrival.median_steps):
        return ""
    return f"{'> ' if arrival.is_lower_bound else ''}{compact(arrival.median_steps)}"


def _first_reward(method: MethodResult) -> str:
    steps = _steps(method.rewarded)
    if method.rewarded and 0 < method.rewarded.seeds < method.seeds:
        return f"{steps} ({method.rewarded.seeds}/{method.seeds})".strip()
    return steps


def _means_and_ranges(spreads: Sequence[Sequence[float] | None], digits: int | None) -> list[str]:
    """Formats a column whose cells have a mean and perhaps a range. All its numbers get the same decimals."""
    values = [value for spread in spreads if spread for value in spread]
    if digits is None:
        digits = 0 if all(value == round(value) for value in values) else decimals_for(values)
    return [mean_and_range(spread, digits) for spread in spreads]


def _fields(values: Arrival | Spread | None, *names: str) -> dict[str, Any]:
    return dict(zip(names, values, strict=True)) if values else dict.fromkeys(names)
