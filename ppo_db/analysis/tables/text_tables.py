"""Writes a table as Markdown or LaTeX. Users' names are escaped, so that they stay text in both."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from tabulate import tabulate

from ppo_db.analysis.text import fixed, printable

_LATEX = {letter: f"\\{letter}" for letter in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # At the start of a row, LaTeX would read [ or * as part of the line break before it.
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "−": "$-$",
    "†": r"\rlap{$^\dagger$}",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_LAST_LATIN = "\u017f"


class TextTable(NamedTuple):
    title: str
    subtitle: str
    headings: list[str]
    rows: list[list[str]]  # Each row has a name, and then numbers.
    marks: Sequence[str] = ()  # A remark on each row, for a last column.
    bold: Collection[tuple[int, int]] = ()  # The row and column of each bold cell. The headings are row 0.
    notes: Sequence[str] = ()


def mean_and_range(spread: Sequence[float] | None, decimals: int) -> str:
    """Writes a cell from a mean, which its lowest and highest value may follow."""
    if not spread:
        return ""
    mean, *ends = (fixed(value, decimals) for value in spread)
    return f"{mean} ({' to '.join(ends)})" if len(set(ends)) > 1 else mean


def markdown(table: TextTable) -> str:
    def write_cell(text: str, is_bold: bool = False, is_number: bool = False) -> str:
        """Escapes whatever would start a cell, tag, link, formula or emphasis. `info_tv` and `[1, 2]` need nothing."""
        special = r"[\\|<*`$~]|&(?=#?\w+;)|\](?=\()|(?<![^\W_])_|_(?![^\W_])"
        escaped = re.sub(special, r"\\\g<0>", printable(text))
        return f"**{escaped}**" if is_bold else escaped

    title = write_cell(table.title, is_bold=True) + (f": {write_cell(table.subtitle)}" if table.subtitle else "")
    notes = "\n".join(f"- {write_cell(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [title, _grid(table, "pipe", write_cell), notes]))


def latex(table: TextTable) -> str:
    """Writes a `tabular` for the package booktabs. Its title and notes are comments, from which to write a caption."""
    tabular = _grid(table, "latex_raw", _latex_cell)  # tabulate's own booktabs format would escape our commands.
    for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
        tabular = tabular.replace(r"\hline", rule, 1)
    comments = [": ".join(filter(None, (table.title, table.subtitle))), *table.notes, r"Needs \usepackage{booktabs}."]
    if max(tabular) > _LAST_LATIN:
        comments.append("Some names need XeLaTeX or LuaLaTeX, and a font that has their letters.")
    lines = [f"% {printable(comment).replace('^^', '^ ^')}" for comment in comments]  # TeX reads ^^M as a line end.
    return "\n".join([*lines, tabular])


def _grid(table: TextTable, style: str, write_cell: Callable[[str, bool, bool], str]) -> str:
    rows = [table.headings, *table.rows]
    alignments = ["left", *("right" for _ in table.headings[1:])]
    if any(table.marks):
        rows = [[*row, mark] for row, mark in zip(rows, ["notes", *table.marks], strict=True)]
        alignments.append("left")
    header, *body = (
        [write_cell(text, (y, x) in table.bold, y > 0 and alignments[x] == "right") for x, text in enumerate(row)]
        for y, row in enumerate(rows)
    )
    return tabulate(body, header, style, colalign=alignments, disable_numparse=True)


def _latex_cell(text: str, is_bold: bool, is_number: bool) -> str:
    text = text.replace("-", "−") if is_number else printable(text)
    escaped = re.sub("-(?=-)", "-{}", "".join(map(_latex_letter, text)))  # Two hyphens would be a dash.
    return rf"\textbf{{{escaped}}}" if is_bold else escaped


def _latex_letter(letter: str) -> str:
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if letter.islower() else name.title()}$"
    return _LATEX.get(letter, letter)
