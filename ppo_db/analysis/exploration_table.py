"""The exploration results as tables: text for the report and for Markdown, and plain numbers for CSV and JSON."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ppo_db.analysis.exploration import Arrival, GameResult, MethodResult, Spread
from ppo_db.analysis.text import compact, number, printable


class TextTable(NamedTuple):
    title: str
    goal: str
    headings: list[str]
    rows: list[list[str]]  # The method comes first.
    marks: list[str]  # By row.


def text_table(result: GameResult) -> TextTable:
    """Without the columns that no method fills."""
    infos = _info_names([result])
    rows = [_cells(method, infos) for method in result.methods]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return TextTable(
        title=result.game if result.variant == "clean" else f"{result.game} · {result.variant}",
        goal=f"solved when {result.goal}" if result.goal else "",
        headings=headings,
        rows=[[row[heading] for heading in headings] for row in rows],
        marks=[", ".join(method.marks) for method in result.methods],
    )


def markdown(results: Sequence[GameResult]) -> str:
    """A table per game, padded so that it also reads well in a terminal."""
    return "\n\n".join(_markdown_table(text_table(result)) for result in results)


def records(results: Sequence[GameResult]) -> list[dict[str, Any]]:
    """A row per game, variant and method. All rows have the same fields."""
    infos = _info_names(results)
    return [
        {
            "game": result.game,
            "variant": result.variant,
            "method": method.method,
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
        for method in result.methods
    ]


def _info_names(results: Sequence[GameResult]) -> list[str]:
    return sorted({name for result in results for method in result.methods for name in method.infos})


def _cells(method: MethodResult, infos: Sequence[str]) -> dict[str, str]:
    return {
        "method": method.method,
        "solved": f"{method.solved.seeds}/{method.seeds}" if method.solved else "",
        "seeds": "" if method.solved else str(method.seeds),
        "steps to solve": _steps(method.solved),
        "first reward": _first_reward(method),
        "final score": _mean_and_range(method.final_score),
        "coverage": _mean_and_range(method.coverage),
        "rooms": _mean_and_range(method.rooms),
        **{name: number(method.infos[name].mean) if name in method.infos else "" for name in infos},
    }


def _steps(arrival: Arrival | None) -> str:
    if arrival is None or (arrival.is_lower_bound and not arrival.median_steps):
        return ""
    return f"{'> ' if arrival.is_lower_bound else ''}{compact(arrival.median_steps)}"


def _first_reward(method: MethodResult) -> str:
    steps = _steps(method.rewarded)
    if method.rewarded and 0 < method.rewarded.seeds < method.seeds:
        return f"{steps} ({method.rewarded.seeds}/{method.seeds})".strip()
    return steps


def _mean_and_range(spread: Spread | None) -> str:
    if spread is None:
        return ""
    mean, low, high = map(number, spread)
    return mean if low == high else f"{mean} ({low} to {high})"


def _arrival_fields(arrival: Arrival | None, seeds: str, steps: str) -> dict[str, Any]:
    return dict(zip((seeds, steps, f"{steps}_is_lower_bound"), arrival or (None, None, None), strict=True))


def _spread_fields(spread: Spread | None, name: str) -> dict[str, Any]:
    return dict(zip((name, f"{name}_min", f"{name}_max"), spread or (None, None, None), strict=True))


def _markdown_table(table: TextTable) -> str:
    columns = [list(map(_escaped, column)) for column in zip(table.headings, *table.rows, strict=True)]
    if any(table.marks):
        columns.append(["notes", *map(_escaped, table.marks)])
    for index, column in enumerate(columns):
        width, is_figure = max(map(len, column)), 0 < index < len(table.headings)
        column[:] = [cell.rjust(width) if is_figure else cell.ljust(width) for cell in column]
        column.insert(1, "-" * (width - 1) + (":" if is_figure else "-"))
    title = f"**{_escaped(table.title)}**" + (f": {_escaped(table.goal)}" if table.goal else "")
    return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))])


def _escaped(text: str) -> str:
    """So that a user's name for a game or method makes no cell, tag, link or emphasis. info_tv stays as it is."""
    return re.sub(r"[\\|<\[*`]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
