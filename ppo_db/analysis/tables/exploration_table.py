"""The exploration results as tables: text for the report, Markdown and LaTeX, and plain numbers for CSV and JSON."""

from collections.abc import Sequence
from typing import Any

from ppo_db.analysis.naming import Naming
from ppo_db.analysis.results.exploration import Arrival, GameResult, MethodResult, Spread
from ppo_db.analysis.tables.text_tables import TextTable
from ppo_db.analysis.text import compact, decimals_for, fixed


def text_table(result: GameResult, naming: Naming, digits: int | None = None) -> TextTable:
    """Without the columns that no method fills. A column's numbers all have the same decimals."""
    methods = naming.ordered(result.methods, lambda method: method.method)
    columns = {
        "method": [naming.label(method.method) for method in methods],
        "solved": [f"{method.solved.seeds}/{method.seeds}" if method.solved else "" for method in methods],
        "seeds": ["" if method.solved else str(method.seeds) for method in methods],
        "steps to solve": [_steps(method.solved) for method in methods],
        "first reward": list(map(_first_reward, methods)),
        "final score": _means_and_ranges([method.final_score for method in methods], digits),
        "coverage": _means_and_ranges([method.coverage for method in methods], digits),
        "rooms": _means_and_ranges([method.rooms for method in methods], digits),
    }
    for name in _info_names([result]):
        means = [method.infos[name].mean if name in method.infos else None for method in methods]
        columns[name] = _means_and_ranges(
            [None if mean is None else Spread(mean, mean, mean) for mean in means], digits
        )
    filled = {heading: cells for heading, cells in columns.items() if any(cells) or heading == "method"}
    return TextTable(
        title=naming.place(result.game, "" if result.variant == "clean" else result.variant),
        subtitle=f"solved when {result.goal}" if result.goal else "",
        headings=list(filled),
        rows=list(map(list, zip(*filled.values(), strict=True))),
        marks=[", ".join(method.marks) for method in methods],
    )


def records(results: Sequence[GameResult], naming: Naming) -> list[dict[str, Any]]:
    """A row per game, variant and method. All rows have the same fields."""
    infos = _info_names(results)
    return [
        {
            "game": naming.labels.get(result.game, result.game),
            "variant": naming.labels.get(result.variant, result.variant),
            "method": naming.labels.get(method.method, method.method),
            "goal": str(result.goal or ""),
            "seeds": method.seeds,
            **_arrival_fields(method.solved, "solved", "steps_to_solve"),
            "share_solved": method.solved.seeds / method.seeds if method.solved else None,
            **_arrival_fields(method.rewarded, "rewarded", "steps_to_first_reward"),
            **_spread_fields(method.final_score, "final_score"),
            **_spread_fields(method.coverage, "coverage"),
            **_spread_fields(method.rooms, "rooms"),
            **{name: method.infos[name].mean if name in method.infos else None for name in infos},
            "notes": ", ".join(method.marks),
        }
        for result in results
        for method in naming.ordered(result.methods, lambda method: method.method)
    ]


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


def _means_and_ranges(spreads: Sequence[Spread | None], digits: int | None) -> list[str]:
    values = [value for spread in spreads if spread for value in spread]
    if digits is None:
        digits = 0 if all(value == round(value) for value in values) else decimals_for(values)
    return [_mean_and_range(spread, digits) if spread else "" for spread in spreads]


def _mean_and_range(spread: Spread, decimals: int) -> str:
    mean, low, high = (fixed(value, decimals) for value in spread)
    return mean if low == high else f"{mean} ({low} to {high})"


def _arrival_fields(arrival: Arrival | None, seeds: str, steps: str) -> dict[str, Any]:
    return dict(zip((seeds, steps, f"{steps}_is_lower_bound"), arrival or (None, None, None), strict=True))


def _spread_fields(spread: Spread | None, name: str) -> dict[str, Any]:
    return dict(zip((name, f"{name}_min", f"{name}_max"), spread or (None, None, None), strict=True))
