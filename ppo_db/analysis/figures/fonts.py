"""Finds installed fonts for the letters that matplotlib's own font lacks, such as Chinese ones."""

import contextlib
from typing import NamedTuple

from matplotlib import font_manager


class Fonts(NamedTuple):
    families: list[str]  # For matplotlib's `font.family`, which tries them in turn.
    lacking: str  # The letters that none of them has.


def fonts_for(text: str) -> Fonts:
    usual = font_manager.findfont(font_manager.FontProperties())
    lacking = _lacking_in(usual, set(text) - {"\n"})
    families = []
    # Not matplotlib's cached list, which misses a font that was installed because of our note.
    for path in sorted(font_manager.findSystemFonts(), key=_regular_first) if lacking else ():
        with contextlib.suppress(OSError, RuntimeError, NotImplementedError):  # Bitmap fonts cannot be drawn.
            if (still_lacking := _lacking_in(path, lacking)) != lacking:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                lacking = still_lacking
        if not lacking:
            break
    return Fonts(families, "".join(sorted(lacking)))


def _lacking_in(path: str, letters: set[str]) -> set[str]:
    known = font_manager.get_font(path).get_charmap()
    return {letter for letter in letters if ord(letter) not in known}


def _regular_first(path: str) -> tuple[bool, bool, str]:
    name = path.lower()
    return "bold" in name or "italic" in name, "sans" not in name, name
