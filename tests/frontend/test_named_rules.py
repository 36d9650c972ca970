"""Rules for the functions of optional packages, which are registered by name."""

import functools
import subprocess
import sys

import numpy as np
import pytest

import tensorc
from tensorc.frontend.library import registry
from tests.scripts import python, script


@pytest.fixture
def package(tmp_path, monkeypatch):
    """One that is imported after its rule is registered. The rule's answer tells that it was used."""
    monkeypatch.setitem(registry._WAITING, "optional_package", {})
    registry.implements("optional_package.scaled")(lambda x, by=2: x * by + 100)
    (tmp_path / "optional_package.py").write_text("def scaled(x, by=2):\n    return x * by\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("optional_package")
    del sys.modules["optional_package"]


def test_a_rule_is_found_by_any_path_to_its_function(package):
    alias, bound = package.scaled, functools.partial(package.scaled, by=3)
    found = tensorc.compile(lambda x, fn: (package.scaled(x), alias(x), bound(x), fn(x)))(np.float64(1), alias)
    assert found == (102, 102, 103, 102)


def test_a_function_that_is_patched_in_is_not_taken_for_the_original(package):
    original = package.scaled
    package.scaled = functools.wraps(original)(lambda x: original(x) + 1)
    assert tensorc.compile(lambda x: package.scaled(x))(np.float64(1)) == 3


def test_scipy_is_imported_only_by_the_user_and_may_load_its_parts_lazily(tmp_path):
    text = """
        import sys
        tensorc.compile(lambda x: x + 1)(np.ones(2))
        assert "scipy" not in sys.modules
        import scipy
        assert "scipy.special" not in sys.modules
        f = tensorc.compile(lambda x: scipy.special.j0(x))
        print(f(np.zeros(1)), f(np.zeros(1)))
    """
    assert python(script(tmp_path, text)) == "[1.] [1.]\n"


def test_no_function_has_two_rules_so_the_order_in_which_topics_are_read_makes_no_difference():
    script = """
import importlib, pkgutil, sys
from tensorc.frontend import library
from tensorc.frontend.library import registry
for topic in registry.TOPICS:
    before = dict(registry.TABLE)
    importlib.import_module(f"{library.__name__}.{topic}")
    assert before.items() <= registry.TABLE.items(), topic
library.times.NAT  # it has no rules of its own
assert all(module.name in sys.modules for module in pkgutil.iter_modules(library.__path__, library.__name__ + "."))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
