"""The labels and the order that a user gives to the methods and games of a figure or table."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

from ppo_db.analysis.text import printable
from ppo_db.errors import UsageError, suggest

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Naming:
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    order: Sequence[str] = ()

    def label(self, name: str) -> str:
        return printable(self.labels.get(name, name))

    def place(self, game: str, variant: str) -> str:
        """Returns a title such as `Breakout · box`, or only the game if the variant is empty."""
        return " · ".join(filter(None, (self.label(game), self.label(variant))))

    def ordered(self, items: Iterable[Item], name_of: Callable[[Item], str] = str) -> list[Item]:
        """Moves the items that the user listed to the front. The rest keep their order."""
        ranks = {name: rank for rank, name in enumerate(self.order)}
        return sorted(items, key=lambda item: ranks.get(name_of(item), len(ranks)))


def read_naming(labels: Sequence[str], order: Sequence[str], known: Collection[str]) -> Naming:
    """Reads the flags --label and --order. `known` holds the names that the figure or table shows."""
    names = [name for text in order for name in _listed_names(text, known)]
    return Naming(read_pairs("--label", labels, known), names)


def read_pairs(flag: str, texts: Sequence[str], known: Collection[str]) -> dict[str, str]:
    """Reads flags of the form NAME=VALUE. A name such as `db, lr=0.001` may have an equals sign too."""
    pairs = {}
    for text in texts:
        if "=" not in text or text in known:
            raise UsageError(f"{flag} {text} has no value. Write NAME=VALUE.")
        name = max((name for name in known if text.startswith(f"{name}=")), key=len, default=None)
        if name is None:
            raise _unknown(flag, text.rpartition("=")[0], known)
        pairs[name] = text.removeprefix(f"{name}=")
    return pairs


def _listed_names(text: str, known: Collection[str]) -> list[str]:
    """Splits a list at its commas. A name may have commas too, so the longest known name is taken each time."""
    parts, names = text.split(","), []
    while parts:
        starts = [",".join(parts[:count]).strip() for count in range(1, len(parts) + 1)]
        name = max((start for start in starts if start in known), key=len, default=None)
        if name is None:
            raise _unknown("--order", starts[0], known)
        names.append(name)
        parts = parts[starts.index(name) + 1 :]
    return names


def _unknown(flag: str, name: str, known: Collection[str]) -> UsageError:
    choices = f"Choose from: {'; '.join(known)}."
    return UsageError(printable(f"{flag} names {name!r}, which is not shown. {suggest(name, known, choices)}"))
