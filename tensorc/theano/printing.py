"""Looking at graphs: a variable's as it was built, a function's after the rewrites, or any stage of the compiler."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..ir import Value
from . import _traced
from ._names import missing
from .compile.function_module import Function
from .gof.fg import FunctionGraph
from .gof.graph import Apply, Constant, Op, Variable, io_toposort, sources_first

_DEEPEST_INDENT = 40  # a chain of thousands of nodes would otherwise take megabytes of bars
_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "true_div": "/", "int_div": "//", "mod": "%", "pow": "**",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and_": "&", "or_": "|", "xor": "^",
}  # fmt: skip
_LONGEST_TERM = 10_000  # characters; a formula repeats what the graph shares


def _outputs(obj: Any) -> list[Any]:
    if isinstance(obj, list | tuple):
        return [y for item in obj for y in _outputs(item)]
    if isinstance(obj, Function):
        return obj.maker.fgraph.outputs
    if isinstance(obj, FunctionGraph | Apply):
        return obj.outputs
    if not isinstance(obj, Variable):
        raise TypeError(f"expected a variable, a node, a function or a list of them, but got {obj!r}")
    return [obj]


def _program(obj: Any) -> Any:
    if not isinstance(obj, Function):
        raise TypeError("only a function has stages; pass what theano.function gave")
    return obj.lower()


def _letters(number: int) -> str:
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def _tree(
    outputs: Sequence[Any], depth: int, print_type: bool, stop_on_name: bool, ids: dict[Any, str]
) -> Iterator[str]:
    loops = []
    stack = [(y, 0) for y in reversed(outputs)]
    while stack:
        v, level = stack.pop()
        node = v.owner
        is_new = (node or v) not in ids
        label = f"{node.op}.{v.index}" if node and len(node.outputs) > 1 else str(node.op if node else v)
        details = [f"[id {ids.setdefault(node or v, _letters(len(ids)))}]"]
        details += [f"<{v.type}>"] * print_type + [repr(v.name or "")] * bool(node)
        yield " |" * min(level, _DEEPEST_INDENT) + " ".join([label, *details])
        if node and is_new and level + 1 != depth and not (stop_on_name and v.name and level):
            stack += [(x, level + 1) for x in reversed(node.inputs)]
            loops += [node] * node.op.is_loop
    for node in loops:
        yield f"\nInner graph of {node.op} [id {ids[node]}]:"
        yield from _tree(node.op.body.outputs, depth, print_type, stop_on_name, ids)


def debugprint(
    obj: Any,
    depth: int = -1,
    print_type: bool = False,
    file: Any = None,
    ids: str = "CHAR",
    stop_on_name: bool = False,
    stage: str | None = None,
) -> Any:
    """Print a graph as a tree, or with `file="str"`, return the text. With a `stage`, a function's IR instead."""
    if stage is None:
        text = "".join(line + "\n" for line in _tree(_outputs(obj), depth, print_type, stop_on_name, {}))
    else:
        text = _program(obj).ir(stage)
    if file == "str":
        return text
    (file or sys.stdout).write(text)
    return file


def _quoted(text: str, limit: int) -> str:
    text = text if len(text) <= limit else text[: limit - 3] + "..."
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ") + '"'


def _dot(outputs: Sequence[Any], simple: bool, limit: int) -> str:
    """Operations are ellipses. Inputs are green boxes, and outputs blue ones."""
    nodes: dict[Any, str] = {}
    lines = []

    def draw(item: Any, label: str, style: str) -> None:
        nodes[item] = f"n{len(nodes)}"
        lines.append(f"{nodes[item]} [label={_quoted(label, limit)}, {style}]")

    def box(item: Any, v: Any, colour: str) -> None:
        label = str(v) if isinstance(v, Constant) or (v.name and simple) else f"{v.name or ''} {v.type}".strip()
        draw(item, label, f"shape=box, style=filled, fillcolor={colour}")

    def connect(v: Any, item: Any, label: str) -> None:
        lines.append(f"{nodes[v.owner or v]} -> {nodes[item]} [label={_quoted(label, limit)}]")

    for v in sources_first(outputs):
        if v.owner is None:
            box(v, v, "white" if isinstance(v, Constant) else "palegreen")
    for node in io_toposort([], outputs):
        draw(node, str(node.op), "shape=ellipse")
        for k, x in enumerate(node.inputs):
            connect(x, node, f"{k if len(node.inputs) > 1 else ''} {(x.owner and x.name) or ''}".strip())
    for k, y in enumerate(outputs):
        box(k, y, "lightblue")
        connect(y, k, "")
    return "digraph G {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def pydotprint(
    fct: Any,
    outfile: Any = None,
    compact: bool = True,
    format: str | None = None,
    with_ids: bool = False,
    high_contrast: bool = True,
    cond_highlight: Any = None,
    colorCodes: Any = None,
    max_label_size: int = 70,
    scan_graphs: bool = False,
    var_with_name_simple: bool = False,
    print_output_file: bool = True,
    return_image: bool = False,
    stage: str | None = None,
) -> bytes | None:
    """Draw a graph, or with a `stage`, a function's IR. Any format but "dot" needs Graphviz."""
    from .._program import render

    path = os.fspath(outfile or "theano.pydotprint")
    suffix = os.path.splitext(path)[1][1:]
    format = format or (suffix if suffix in ("dot", "svg", "pdf", "jpg") else "png")
    dot = _dot(_outputs(fct), var_with_name_simple, max_label_size) if stage is None else _program(fct).dot(stage)
    picture = dot.encode() if format == "dot" else render(dot, format)
    if picture is None:
        raise RuntimeError(f"drawing a {format} needs Graphviz's `dot` program; install it, or pass format='dot'")
    if return_image:
        return picture
    path += "" if suffix == format else f".{format}"
    with open(path, "wb") as file:
        file.write(picture)
    if print_output_file:
        print("The output file is available at", path)
    return None


def pprint(variable: Any) -> str:
    """A variable as a formula."""
    texts: dict[Any, str] = {}
    for v in sources_first([variable]):
        if v.owner is None:
            texts[v] = str(v)
            continue
        name, operands = getattr(v.owner.op, "name", None) or str(v.owner.op), [texts[x] for x in v.owner.inputs]
        text = f"({f' {_INFIX[name]} '.join(operands)})" if name in _INFIX else f"{name}({', '.join(operands)})"
        texts[v] = text if len(text) <= _LONGEST_TERM else f"{name}(...)"
    return texts[variable]


pp = pprint


@dataclass(frozen=True)
class Print(Op):
    """The identity. Each time it is computed, it prints these attributes of its value."""

    message: str = ""
    attrs: Sequence[str] = ("__str__",)

    moves_only = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "attrs", tuple(self.attrs))

    def emit(self, *values: Value) -> Value:
        if not _traced.is_differentiating():
            _traced.on_host(self._show, values[0])
        return values[0]

    def _show(self, value: Any) -> None:
        for name in self.attrs:
            found = getattr(value, name)
            print(self.message, name, "=", found() if callable(found) else found)


__getattr__ = missing(__name__)
