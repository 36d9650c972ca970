"""Which parts of tensorc may import which. Imports in functions count; those under `TYPE_CHECKING` do not."""

import ast
import importlib.util

import networkx as nx
import pytest

from tensorc._stored_names import IN_SAVED_PROGRAMS
from tests.scripts import ROOT, python

# The parts of a package, from the bottom up. A part may import only those in the layers before its own.
LAYERS = {
    "tensorc": [
        "_system _cpython _deferred abi",
        "ir _llvm _options _files _hints _stored_names",
        "_tracebacks",
        "passes runtime frontend",
        "codegen_llvm",
        "codegen_ptx",
        *["_targets", "_reasons", "_driver", "_fingerprint", "_warm_start", "_versions"],
        *["_saved", "_program", "_profile", "_pandas", "_pickling", "_function", "__init__"],
        *["_gradients", "tree", "random", "cuda", "nn _updates", "theano pytensor", "_cli", "__main__"],
    ],
    "tensorc.frontend": [
        "__init__ calltime specs",
        "trace",
        "arrays",
        "library model",
        "control capture functional hosts",
        "growing",
        "jumps",
        "evaluator results",
        "tracing",
    ],
    "tensorc.passes": [
        *["remarks", "rewrite", "dead_code", "analysis", "loops"],
        *["arrays", "lowering", "batching", "gradient", "__init__", "report", "drawing"],
    ],
    "tensorc.codegen_llvm": ["math schedule", "emit", "__init__"],
    "tensorc.codegen_ptx": ["schedule", "emit", "__init__"],
}

# These may not import all that is below them, but only what is listed.
ONLY = {
    "passes": "ir abi",
    "runtime": "ir abi _system _llvm _options _tracebacks",
    "frontend": "ir _options _tracebacks",
    "codegen_llvm": "ir abi _llvm _tracebacks passes",
    "codegen_ptx": "ir _llvm passes codegen_llvm.emit",
    "codegen_ptx.schedule": "ir passes",
}

# These are recursive by nature, and callbacks would only hide that.
MAY_HAVE_CIRCLES = ("tensorc.frontend.evaluator", "tensorc.theano.tensor")

# By module, where that of a package is `package.__init__`.
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in (ROOT / "tensorc").rglob("*.py")
}


def names_imported(node, package):
    """The full path of each name."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{source}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.expr):
        only_for_types = isinstance(node, ast.If) and ast.unparse(node.test).rpartition(".")[2] == "TYPE_CHECKING"
        only_for_types = only_for_types and not isinstance(node.test, ast.UnaryOp)
        for child in node.orelse if only_for_types else ast.iter_child_nodes(node):
            yield from names_imported(child, package)


def imports_of(module, source):
    for name in names_imported(ast.parse(source), module.rpartition(".")[0]):
        owner = name.rpartition(".")[0]
        found = [other for other in (name, f"{name}.__init__", owner, f"{owner}.__init__") if other in SOURCES]
        yield from ((module, other) for other in found[:1])


def is_within(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def layer_of(module, package):
    """The part of `package` that holds the module, and its layer, if it has one."""
    part = module.removeprefix(f"{package}.").partition(".")[0]
    return part, next((k for k, layer in enumerate(LAYERS[package]) if part in layer.split()), None)


def is_allowed(module, other):
    for package in LAYERS:
        if is_within(module, package) and is_within(other, package):
            (part, layer), (other_part, other_layer) = layer_of(module, package), layer_of(other, package)
            if part != other_part and (None in (layer, other_layer) or other_layer >= layer):
                return False
    return all(
        is_within(other, *(f"tensorc.{name}" for name in [part.partition(".")[0], "_deferred", *allowed.split()]))
        for part, allowed in ONLY.items()
        if is_within(module, f"tensorc.{part}")
    )


def circles(graph):
    found = [sorted(circle) for circle in nx.strongly_connected_components(graph) if len(circle) > 1]
    return [circle for circle in found if not any(all(is_within(m, p) for m in circle) for p in MAY_HAVE_CIRCLES)]


@pytest.fixture(scope="module")
def graph():
    return nx.DiGraph(edge for module, source in SOURCES.items() for edge in imports_of(module, source))


@pytest.mark.parametrize("package", LAYERS)
def test_the_layers_list_exactly_the_parts_that_exist(package):
    parts = {layer_of(module, package)[0] for module in SOURCES if is_within(module, package)}
    assert sorted(parts) == sorted(" ".join(LAYERS[package]).split())


def test_imports_go_down(graph):
    assert [edge for edge in graph.edges if not is_allowed(*edge)] == []


def test_no_files_import_each_other_in_a_circle(graph):
    assert circles(graph) == []


@pytest.mark.parametrize("package", ["tensorc.theano", "tensorc.pytensor"])
def test_one_file_of_a_graph_library_imports_the_front_end(graph, package):
    edges = [edge for edge in graph.edges if is_within(edge[1], "tensorc.frontend")]
    assert {module for module, _ in edges if is_within(module, package)} == {f"{package}._traced"}


def test_a_saved_program_needs_no_tracer():
    homes = {home.partition(":")[0] for home in IN_SAVED_PROGRAMS.values()}
    assert {home for home in homes if not is_within(home, "tensorc.frontend.calltime")} == {"tensorc.frontend.specs"}
    call = "tensorc.load(sys.argv[1])(np.ones(4), np.ones((2, 2)))"
    script = f"import sys, numpy as np, tensorc; {call}; print(*sys.modules)"
    loaded = python("-c", script, ROOT / "tests" / "kept" / "views-1.tensorc").split()
    assert "tensorc.frontend.calltime.views" in loaded and "tensorc.frontend.arrays" not in loaded


@pytest.mark.parametrize(
    ("module", "source", "allowed"),
    [
        ("passes.rewrite", "from ..ir import Value", True),
        ("passes.rewrite", "from .loops import fuse", False),
        ("ir.core", "def f():\n    from .. import passes", False),
        ("ir.core", "import tensorc.runtime.cache", False),
        ("ir.core", "if TYPE_CHECKING:\n    from .. import passes", True),
        ("ir.core", "if not typing.TYPE_CHECKING:\n    from .. import passes", False),
        ("ir.core", "if TYPE_CHECKING:\n    pass\nelse:\n    from .. import passes", False),
        ("frontend.tracing", "from ..runtime import cache", False),
        ("frontend.calltime.replay", "from ..trace.active import current", False),
        ("frontend.control.flow", "from ..capture import guards", False),
        ("codegen_llvm.emit.cpu", "from ...runtime import cache", False),
        ("codegen_llvm.schedule.recipe", "from ..emit import cpu", False),
        ("codegen_ptx.schedule.placement", "from ...codegen_llvm.emit import cpu", False),
        ("codegen_ptx.emit.kernels", "from ...codegen_llvm.emit import cpu", True),
        ("_driver", "from . import compile", False),
    ],
)
def test_what_counts_as_a_wrong_import(module, source, allowed):
    assert all(is_allowed(*edge) for edge in imports_of(f"tensorc.{module}", source)) == allowed


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("frontend.arrays.operand", "def f():\n    from .scalars import integer"),
        ("frontend.model.stand_ins", "from ..evaluator import calls"),  # it runs through a package that may have one
    ],
)
def test_a_new_circle_is_found(graph, module, source):
    (circle,) = circles(nx.DiGraph([*graph.edges, *imports_of(f"tensorc.{module}", source)]))
    assert f"tensorc.{module}" in circle
