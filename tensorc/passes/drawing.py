"""A function's dependence graph in Graphviz's language, with source lines.

On arrays, each operation is a node. Once lowered, a kernel or a call is one, and edges pass through the scalar code
between them. A loop or a branch around nodes is a cluster.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator

from ..ir import Block, Constant, Empty, ExternalCall, Function, If, Location, Loop, Op, Parallel, Store, Value
from ..ir.cpu_ops import Invoke, Transpose
from ..ir.text import Printer
from .analysis.effects import Touched
from .analysis.graph import dependence_graph
from .report import kernels, place, source_lines, text_at

MAX_COLUMNS, MAX_LINES = 64, 16
_PARALLEL, _IN_ORDER, _CALL, _PLAIN = "#d8e8fa", "#fde6c4", "#e6dcf5", "#f4f4f4"


def _quoted(*lines: str, end: str = "\\l") -> str:
    """Graphviz reads backslashes and entities in a label, and SVG cannot hold control characters."""
    cut = [line if len(line) <= MAX_COLUMNS else line[: MAX_COLUMNS - 3] + "..." for line in lines]
    shown = ["".join(c if c.isprintable() else " " for c in line) for line in cut]
    return '"' + "".join(x.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + end for x in shown) + '"'


def _listing(title: str, locations: list[Location]) -> list[str]:
    """The title names the first line's file, and any other file is named where it starts."""
    lines, file = [title], None
    for location in locations[:MAX_LINES]:
        if location.file != file:
            name, file = place(location).rpartition(":")[0], location.file
            lines[-1:] = [f"{title}  ({name})"] if len(lines) == 1 else [lines[-1], f"({name})"]
        lines.append(f"{location.line:>3}  {text_at(location)}")
    return lines + [f"and {len(locations) - MAX_LINES} more lines"] * (len(locations) > MAX_LINES)


def dot(function: Function) -> str:
    """Solid edges carry values. Dashed ones only order: a read before a write, or a check before what relies on it."""
    drawing = _Drawing(function)
    lines = [
        f"digraph {_quoted(function.name, end='')} {{",
        '  graph [fontname="monospace", fontsize=10, labeljust=l, ranksep=0.3, style=rounded, color="#909090"]',
        f'  node [shape=box, style="rounded,filled", fillcolor="{_PLAIN}", fontname="monospace", fontsize=10]',
        '  edge [color="#606060", arrowsize=0.7]',
    ]
    for param, text in zip(function.params, drawing.printer.definitions(function.params)):
        if param.rank or not function.lowered:
            lines.append(f"  {drawing.node(param)} [label={_quoted(text.lstrip('%'), end='')}, shape=ellipse]")
            drawing.sources[param] = {drawing.node(param): None}
    lines += drawing.block(function.body)
    lines.append('  result [label="result", shape=ellipse]')
    drawing.connect((*function.body.results, *function.writes * function.lowered), "result")
    edges = [f"  {a} -> {b}{style}" for (a, b), style in drawing.edges.items()]
    return "\n".join([*lines, *edges, "}", ""])


class _Drawing:
    def __init__(self, function: Function) -> None:
        self.lowered = function.lowered
        self.printer = Printer(locations=False)
        self.kernels = {op: number for number, op in enumerate(kernels(function.body), 1)} if self.lowered else {}
        self.nodes: dict[Hashable, str] = {}
        self.sources: dict[Value, dict[str, None]] = {}  # the nodes that a value comes from, or that last wrote to it
        self.conditions: tuple[Value, ...] = ()  # of the branches around
        self.clusters = itertools.count()
        self.edges: dict[tuple[str, str], str] = {}

    def node(self, item: Hashable) -> str:
        return self.nodes.setdefault(item, f"n{len(self.nodes)}")

    def origins(self, values: Iterable[Value]) -> dict[str, None]:
        return {node: None for value in values for node in self.sources.get(value, ())}

    def connect(self, values: Iterable[Value], node: str) -> None:
        self.edges |= {(origin, node): "" for origin in self.origins(values) if origin != node}

    def block(self, block: Block) -> Iterator[str]:
        for op in block.ops:
            yield from ("  " + line for line in self.op(op))
        for first, second, kind in dependence_graph(block.ops, self.lowered).edges(data="kind"):
            a, b = block.ops[first], block.ops[second]
            if kind == ("memory" if self.lowered else "check") and a in self.nodes and b in self.nodes:
                self.edges.setdefault((self.nodes[a], self.nodes[b]), " [style=dashed]")

    def look(self, op: Op) -> tuple[str, list[Location], str] | None:
        """The title, lines and colour of an operation that is a node."""
        own = [op.location] if op.location else []
        if op in self.kernels:
            is_parallel = isinstance(op, Parallel)
            title = f"kernel {self.kernels[op]}" + ("" if is_parallel else ", in order")
            return title, source_lines(op), _PARALLEL if is_parallel else _IN_ORDER
        if isinstance(op, Invoke | Transpose):
            return op.name, own, _PARALLEL
        if isinstance(op, ExternalCall):
            return f"call {op.label}", own, _CALL
        if isinstance(op, Store):
            return "scalar code", own, _PLAIN
        if self.lowered or op.blocks or isinstance(op, Constant):
            return None
        return self.printer.head(op), own, _PLAIN

    def op(self, op: Op) -> Iterator[str]:
        if look := self.look(op):
            title, locations, colour = look
            key = op.location if isinstance(op, Store) else op  # the stores of a line are one node
            if key not in self.nodes:
                yield f'{self.node(key)} [label={_quoted(*_listing(title, locations))}, fillcolor="{colour}"]'
            self.connect((*op.uses, *self.conditions), self.node(key))
            written = Touched.by([op]).writes if self.lowered else ()
            self.sources |= {value: {self.node(key): None} for value in (*op.results, *written)}
            return
        inside, outer = list[str](), self.conditions
        self.conditions = (*outer, op.condition) if isinstance(op, If) else outer
        for block in op.blocks:
            entering = zip(op.carried, op.init) if isinstance(op, Loop) else ()
            self.sources |= {param: self.origins([value]) for param, value in entering}
            inside += self.block(block)
        self.conditions = outer
        for k, result in enumerate(op.results if not isinstance(op, Empty) else ()):
            handed = [block.results[k] for block in op.blocks if k < len(block.results)]
            self.sources[result] = self.origins(handed if isinstance(op, Loop) else (*handed, *op.operands))
        if inside:
            label = _listing("loop" if isinstance(op, Loop) else op.name, [op.location] if op.location else [])
            yield from (f"subgraph cluster_{next(self.clusters)} {{ label={_quoted(*label)}", *inside, "}")
