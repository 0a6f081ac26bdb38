"""The tables of `ppo-db stats --noise` and of the report: one per game and kind of noise, with a row per method."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppo_db.analysis.naming import Naming
from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.protocols import protocol_notes
from ppo_db.analysis.results.robustness import GameUnderNoise, MethodUnderNoise, under_noise
from ppo_db.analysis.tables.text_tables import TextTable, mean_and_range
from ppo_db.analysis.text import decimals_for, fixed
from ppo_db.errors import UsageError

_SHARE_DECIMALS = 2


class NoiseTables:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._games, self._protocols = under_noise(runs), protocol_notes(runs)
        if not self._games:
            raise UsageError(
                "this table needs a method that has trained on one Atari game both clean and with noise, with equal "
                "settings otherwise. See the methods with --by-method. A game with no published score of random play "
                "also needs a run of --preset random. For an example, run: ppo-db sweep noise --out runs/noise"
            )

    def names(self) -> list[str]:
        rows = [(game.game, game.variant, row.method) for game in self._games for row in game.methods]
        return list(dict.fromkeys(name for row in rows for name in row))

    def texts(self, naming: Naming, digits: int | None) -> list[TextTable]:
        games = naming.ordered(self._games, lambda game: game.game)
        return [noise_table(game, naming, digits)._replace(notes=self._protocols) for game in games]

    def records(self, naming: Naming) -> list[dict[str, Any]]:
        return [
            {
                "game": naming.label(game.game),
                "variant": naming.label(game.variant),
                "compared_with": naming.label(game.calm_variant),
                "method": naming.label(row.method),
                "random": game.random,
                "random_is_published": game.is_published,
                **dict(_fields(row)),
                "kept": row.kept,
                "notes": ", ".join(row.marks),
            }
            for game in naming.ordered(self._games, lambda game: game.game)
            for row in naming.ordered(game.methods, lambda row: row.method)
        ]


def noise_table(game: GameUnderNoise, naming: Naming, digits: int | None = None) -> TextTable:
    methods = naming.ordered(game.methods, lambda row: row.method)
    gains = [gain for row in methods for gain in (*row.clean_gains, *row.noisy_gains)]
    decimals = decimals_for([game.random, *gains]) if digits is None else digits
    source = "published, not measured" if game.is_published else "measured"
    return TextTable(
        title=naming.place(game.game, game.variant),
        subtitle=f"mean and range over seeds. Gains are over random play's {fixed(game.random, decimals)} ({source})",
        headings=["method", "seeds", f"{game.calm_variant} gain", "noisy gain", "kept", "noise share"],
        rows=[
            [
                naming.label(row.method),
                " and ".join(dict.fromkeys(str(seeds.size) for seeds in (row.clean_gains, row.noisy_gains))),
                mean_and_range(_spread(row.clean_gains), decimals),
                mean_and_range(_spread(row.noisy_gains), decimals),
                "" if row.kept is None else f"{row.kept:z.0%}",
                mean_and_range(_spread(row.noise_shares), _SHARE_DECIMALS),
            ]
            for row in methods
        ],
        marks=[", ".join(row.marks) for row in methods],
    )


def _spread(values: np.ndarray) -> tuple[float, ...]:
    return (float(values.mean()), float(values.min()), float(values.max())) if values.size else ()


def _fields(row: MethodUnderNoise) -> Iterator[tuple[str, float | None]]:
    measures = {"clean_gain": row.clean_gains, "noisy_gain": row.noisy_gains, "noise_share": row.noise_shares}
    for name, values in measures.items():
        yield from zip((name, f"{name}_min", f"{name}_max"), _spread(values) or (None,) * 3, strict=True)
        yield f"{name}_runs", values.size
