"""A profile as its source with the time beside each line: as text, and as a heat map in a notebook."""

from __future__ import annotations

import ast
import contextlib
import html
import linecache
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

Times = dict[tuple[str, int], dict[str, float]]  # by file and line, and then by how that time was spent

NOTED = 0.02  # a line with less of the time is not described
MAX_COLUMNS = 88


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}" if seconds < 100 else f"{seconds:.0f} s"


class _Row(NamedTuple):
    """A line of source, or with no `number`, the name of the file that follows."""

    text: str
    number: int | None = None
    seconds: float = 0
    note: str = ""


class Profile:
    """`seconds` maps each `(file, line)` to its time. `result` is what the call returned."""

    def __init__(self, name: str, manners: Times, result: Any) -> None:
        self.result = result
        self.seconds = {place: sum(times.values()) for place, times in sorted(manners.items())}
        self._total = sum(self.seconds.values())
        self._rows = list(self._source(manners))
        top = max(self._rows, key=lambda row: row.seconds)
        self._title = f"{name}: {duration(self._total)}, of which {top.seconds / self._total:.0%} on line {top.number}"

    def _source(self, manners: Times) -> Iterator[_Row]:
        for file in dict.fromkeys(file for file, _ in manners):
            last = None
            for number in _functions_around(file, {line for other, line in manners if other == file}):
                if last is None:
                    yield _Row(os.path.basename(file))
                elif number > last + 1 and _is_a_definition(file, number):
                    yield _Row("")
                last, seconds = number, self.seconds.get((file, number), 0)
                times = sorted(manners.get((file, number), {}).items(), key=lambda item: -item[1])
                shown = [manner for manner, time in times if time >= max(seconds / 4, self._total * NOTED)]
                yield _Row(linecache.getline(file, number).rstrip().expandtabs(), number, seconds, "; ".join(shown))

    def _cells(self, row: _Row) -> tuple[str, str]:
        share = row.seconds / self._total
        return (duration(row.seconds), f"{share:.0%}") if share >= 0.005 else ("", "")

    def __str__(self) -> str:
        width = min(max(len(row.text) for row in self._rows), MAX_COLUMNS)
        lines = [self._title]
        for row in self._rows:
            time, share = self._cells(row)
            text = f"{time:>9} {share:>4} {row.number or '':>5}  {row.text:{width}}  {row.note}"
            lines.append(text.rstrip() if row.number is not None else f"{'':21} {row.text}".rstrip())
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        hottest, rows = max(row.seconds for row in self._rows), []
        for row in self._rows:
            cells = [(text, "right", 1.0) for text in self._cells(row)]
            cells += [(str(row.number or ""), "right", 0.5), (row.text or " ", "left", 1), (row.note, "left", 0.7)]
            rows.append(f'<tr style="background:rgba(255,96,0,{0.55 * row.seconds / hottest:.2f})">')
            rows += [f'<td style="{_CELL % (side, ink)}">{html.escape(text)}</td>' for text, side, ink in cells]
            rows.append("</tr>")
        # Without these classes, Jupyter would take the text between two dollar signs for a formula.
        table = f'<table style="border-collapse:collapse;font-family:monospace">{"".join(rows)}</table>'
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self._title)}</b>{table}</div>'


_CELL = "padding:0 0.6em;white-space:pre;text-align:%s;opacity:%s"


def _is_a_definition(file: str, number: int) -> bool:
    return linecache.getline(file, number).lstrip().startswith(("def ", "@"))


def _functions_around(file: str, numbers: set[int]) -> list[int]:
    """These lines, and the rest of the functions that they are in, but for docstrings."""
    shown = set(numbers)
    with contextlib.suppress(SyntaxError, ValueError):
        tree = ast.parse("".join(linecache.getlines(file)))
        functions: list[Any] = [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)]
        spans = {x: range(min(y.lineno for y in (x, *x.decorator_list)), x.end_lineno + 1) for x in functions}
        for number in numbers:
            if around := [x for x in functions if number in spans[x]]:
                inner = min(around, key=lambda x: len(spans[x]))
                docstring = range(inner.body[0].lineno, inner.body[0].end_lineno + 1)
                shown |= set(spans[inner]) - set(docstring if ast.get_docstring(inner) else ())
    return sorted(shown)
