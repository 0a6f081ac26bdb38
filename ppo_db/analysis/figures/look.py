"""The options that change how a figure of curves looks, but none of its numbers."""

import dataclasses

from ppo_db.analysis.naming import Naming

Limits = tuple[float | None, float | None]


@dataclasses.dataclass(frozen=True)
class Look:
    """A field that is None is chosen automatically."""

    width: float | None = None  # The size of the whole figure, in inches.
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
        """The font size of the labels. A figure of a given width is printed unscaled, so it gets a journal's size."""
        return self.font_size or (8 if self.width else 9)
