"""How the package's modules depend on each other. Imports inside functions count."""

import ast
import importlib.util

import networkx as nx

from tests.scripts import ROOT, python

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "tensorc" / "theano").rglob("*.py")
}


def imported_by(module):
    path = FILES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{source}.{alias.name}") in FILES else source for alias in node.names)


def test_only_files_of_tensor_import_each_other_in_a_circle():
    graph = nx.DiGraph((module, other) for module in FILES for other in imported_by(module))
    for circle in nx.strongly_connected_components(graph):
        assert len(circle) == 1 or all(module.startswith("tensorc.theano.tensor") for module in circle), circle


def test_one_file_imports_the_front_end():
    users = {module for module in FILES for other in imported_by(module) if other.startswith("tensorc.frontend")}
    assert users == {"tensorc.theano._traced"}


def test_the_package_is_an_attribute_of_tensorc():
    assert python("-c", "import tensorc; print(tensorc.theano.tensor.dvector().ndim)") == "1\n"
