"""How a figure of curves looks: all that changes the picture, but none of its numbers."""

import dataclasses

from ppo_db.analysis.naming import Naming

Limits = tuple[float | None, float | None]


@dataclasses.dataclass(frozen=True)
class Look:
    """None leaves the choice to the figure."""

    width: float | None = None  # In inches, of the whole figure.
    height: float | None = None
    columns: int | None = None
    font_size: float | None = None
    title: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    x_limits: Limits = (None, None)
    y_limits: Limits = (None, None)
    log_y: bool = False
    footnote: bool = True
    naming: Naming = dataclasses.field(default_factory=Naming)
    colours: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def points(self) -> float:
        """The size of the labels. A figure of a given size is printed as it is, so it takes a journal's."""
        return self.font_size or (8 if self.width else 9)
