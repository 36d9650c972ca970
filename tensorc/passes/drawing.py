"""A function's dependence graph in Graphviz's language. A region is a cluster, so a fused kernel is one box."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import Block, Constant, Function, Load, Op, Store, Value
from ..ir.text import Printer
from .analysis.graph import dependence_graph
from .report import kernels

MAX_LABEL = 90


def _quoted(text: str) -> str:
    text = text if len(text) <= MAX_LABEL else text[: MAX_LABEL - 3] + "..."
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", " ") + '"'


def dot(function: Function) -> str:
    """Solid edges carry values. Dashed ones only order: a read before a write, or a check before what relies on it."""
    drawing = _Drawing(function)
    lines = [f"digraph {_quoted(function.name)} {{", '  node [shape=box, fontname="monospace", fontsize=10]']
    for param, text in zip(function.params, drawing.printer.definitions(function.params)):
        lines.append(f"  {drawing.node(param)} [label={_quoted(text)}, shape=ellipse]")
        drawing.sources[param] = drawing.node(param)
    lines += drawing.block(function.body)
    lines.append('  result [label="result", shape=ellipse]')
    for value in (*function.body.results, *function.writes * function.lowered):
        drawing.connect(value, "result")
    return "\n".join([*lines, *(f"  {edge}" for edge in drawing.edges), "}", ""])


class _Drawing:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.printer = Printer(locations=False)
        self.kernels = {op: number for number, op in enumerate(kernels(function.body), 1)} if function.lowered else {}
        self.nodes: dict[Op | Value, str] = {}
        self.sources: dict[Value, str] = {}  # the node that defined a value, or last stored to an array
        self.edges: dict[str, None] = {}

    def node(self, item: Op | Value) -> str:
        return self.nodes.setdefault(item, f"n{len(self.nodes)}")

    def connect(self, value: Value, node: str) -> None:
        if value in self.sources:
            self.edges[f"{self.sources[value]} -> {node}"] = None

    def block(self, block: Block) -> Iterator[str]:
        for op in block.ops:
            yield from ("  " + line for line in self.op(op))
        for first, second, kind in dependence_graph(block.ops, self.function.lowered).edges(data="kind"):
            a, b = block.ops[first], block.ops[second]
            if kind != "value" and not isinstance(b, Load | Constant):
                self.edges[f"{self.node(a)} -> {self.node(b)} [style=dashed]"] = None

    def op(self, op: Op) -> Iterator[str]:
        node = self.node(op)
        if op.blocks:
            label = f"kernel {self.kernels[op]}" if op in self.kernels else ""
            yield f'subgraph cluster_{node} {{ label={_quoted(label)}; style="rounded,filled"; fillcolor="#4080c018"'
        yield f"{node} [label={_quoted(self.printer.head(op))}]"
        for value in op.operands:
            self.connect(value, node)
        for block in op.blocks:
            self.sources.update(dict.fromkeys(block.params, node))
            yield from self.block(block)
            for value in block.results:
                self.connect(value, node)
        self.sources.update(dict.fromkeys([op.array] if isinstance(op, Store) else op.results, node))
        if op.blocks:
            yield "}"
