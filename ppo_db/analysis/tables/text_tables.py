"""Writes a table of text as Markdown or LaTeX. Users' names stay text in both."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ppo_db.analysis.text import printable

_LATEX = {letter: f"\\{letter}" for letter in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # At the start of a row, these two would belong to the line break before it.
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
    rows: list[list[str]]  # A name comes first, and then figures.
    marks: Sequence[str] = ()  # By row.
    bold: Collection[tuple[int, int]] = ()  # Rows and columns.
    notes: Sequence[str] = ()

    def transposed(self) -> "TextTable":
        headings, *rows = map(list, zip(self.headings, *self.rows, strict=True))
        bold = {(column - 1, row + 1) for row, column in self.bold}
        return self._replace(headings=headings, rows=rows, bold=bold)


def markdown(table: TextTable) -> str:
    """Padded, so that it also reads well in a terminal."""
    rows = [
        [f"**{_in_markdown(cell)}**" if is_bold else _in_markdown(cell) for cell, is_bold in row]
        for row in _cells(table)
    ]
    header, *body = _padded(rows, table)
    rule = ["-" * (len(cell) - 1) + (":" if _is_figure(index, table) else "-") for index, cell in enumerate(header)]
    title = f"**{_in_markdown(table.title)}**" + (f": {_in_markdown(table.subtitle)}" if table.subtitle else "")
    notes = ["", *(f"- {_in_markdown(note)}" for note in table.notes)] if table.notes else []
    return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in (header, rule, *body)), *notes])


def latex(table: TextTable) -> str:
    """A `tabular` with booktabs' rules. Its title and notes are comments, from which to write a caption."""
    rows = [
        [
            _latex_cell(cell, is_bold, number > 0 and _is_figure(index, table))
            for index, (cell, is_bold) in enumerate(row)
        ]
        for number, row in enumerate(_cells(table))
    ]
    header, *body = (" & ".join(row) + r" \\" for row in _padded(rows, table))
    columns = "".join("r" if _is_figure(index, table) else "l" for index in range(len(rows[0])))
    comments = [": ".join(filter(None, (table.title, table.subtitle))), *table.notes, r"Needs \usepackage{booktabs}."]
    if _needs_unicode("".join([header, *body])):
        comments.append("Some names need XeLaTeX or LuaLaTeX, and a font that has their letters.")
    return "\n".join(
        [
            *(f"% {printable(comment).replace('^^', '^ ^')}" for comment in comments),  # TeX reads ^^M as a line end.
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
        ]
    )


def _cells(table: TextTable) -> list[list[tuple[str, bool]]]:
    """The headings and the rows, with any marks in a last column. Each cell says whether it is bold."""
    rows = [table.headings, *table.rows]
    if any(table.marks):
        rows = [[*row, mark] for row, mark in zip(rows, ["notes", *table.marks], strict=True)]
    return [
        [(cell, (row, index) in table.bold) for index, cell in enumerate(cells)] for row, cells in enumerate(rows, -1)
    ]


def _is_figure(column: int, table: TextTable) -> bool:
    return 0 < column < len(table.headings)


def _padded(rows: list[list[str]], table: TextTable) -> list[list[str]]:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [cell.rjust(widths[i]) if _is_figure(i, table) else cell.ljust(widths[i]) for i, cell in enumerate(row)]
        for row in rows
    ]


def _in_markdown(text: str) -> str:
    """So that a name makes no cell, tag, link, formula or emphasis. info_tv stays as it is, and so does [1, 2]."""
    special = r"[\\|<*`$~]|&(?=#?\w+;)|\](?=\()|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", printable(text))


def _latex_cell(text: str, is_bold: bool, is_figure: bool) -> str:
    text = text.replace("-", "−") if is_figure else printable(text)
    escaped = re.sub("-(?=-)", "-{}", "".join(map(_latex_letter, text)))  # Two hyphens would be a dash.
    return rf"\textbf{{{escaped}}}" if is_bold else escaped


def _latex_letter(letter: str) -> str:
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if letter.islower() else name.title()}$"
    return _LATEX.get(letter, letter)


def _needs_unicode(text: str) -> bool:
    return max(text) > _LAST_LATIN
