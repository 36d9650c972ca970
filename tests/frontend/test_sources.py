"""Wherever a function's text comes from, and whatever it is spelt with."""

import ast
import importlib
import re
import runpy
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorc
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tests import interpreted
from tests.scripts import python

LOOP = """
import numpy as np, tensorc
@tensorc.compile
def größe(données):
\tzähler = 0
\twhile données[zähler] < 3:  # ≥ stops it
\t\tzähler += 1
\treturn np.zeros(2) + zähler
"""
STRAIGHT = (
    "import numpy as np, tensorc\nf = tensorc.compile(lambda x: np.ones(len(x)) + x[::-1])\nprint(f(np.arange(2)))"
)


@pytest.mark.parametrize(("newline", "encoding"), [("\r\n", "utf-8"), ("\n", "utf-8-sig"), ("\r\n", "utf-8-sig")])
def test_files_and_names_of_any_spelling(newline, encoding, tmp_path):
    path = tmp_path / 'mo"dèle {1}.py'
    path.write_text(LOOP, encoding, newline=newline)
    fn = runpy.run_path(str(path))["größe"]
    np.testing.assert_array_equal(fn(np.arange(5)), [3, 3])
    program = fn.lower(np.arange(5))
    text = program.ir("traced")
    assert format_function(parse(text.replace("\n", newline).replace("  ", "\t"))) == text
    assert program.llvm().isascii() and program.ptx().isascii() and program.dot().startswith("digraph")


def test_a_lambda_inside_another_is_not_taken_for_it():
    pin = lambda level: lambda u: u[:1].fill(level)  # noqa: E731
    tensorc.compile(pin(7.0))(u := np.ones(2))
    assert u.tolist() == [7, 1]


def test_a_chain_of_conditions_may_be_longer_than_the_limit_on_nesting(tmp_path):
    path = tmp_path / "chain.py"
    path.write_text("f = lambda x: " + " or ".join(f"x[{k}]" for k in range(60)))
    compiled = interpreted.compile(runpy.run_path(str(path))["f"])
    assert [compiled(np.arange(n) * (np.arange(n) >= k)) for n, k in [(60, 41), (60, 60), (60, 7)]] == [41, 0, 7]


def test_specs_in_either_case_and_with_spaces():
    assert tensorc.spec(" F32 [ n , 128 ] ") == tensorc.spec("float32[n,128]")


def test_a_command_and_standard_input():
    assert python("-c", LOOP + "print(größe(np.arange(5)))") == "[3. 3.]\n"
    assert python("-", stdin=STRAIGHT) == "[2. 1.]\n"


def test_a_notebook_cell_has_its_source_under_any_magic_and_shows_in_a_traceback():
    use = "print('gives', größe(np.arange(5)))"
    cells = [cell for magic in ("", "%%time", "%%prun -q", "%%capture\n%%time") for cell in (magic + LOOP, use)]
    cells += [f"%%timeit -n1 -r1{LOOP}{use}", "%time größe = tensorc.compile(lambda x: np.ones(2) * 3 if x[1] else x)"]
    cells += ["import pickle; größe = pickle.loads(pickle.dumps(größe))", use]
    cells += ["def add(a, b):\n    return a + b", "tensorc.compile(lambda x: add(x, x[:2]))(np.ones(3))"]
    text = f"from IPython import InteractiveShell\nfor c in {cells!r}: InteractiveShell.instance().run_cell(c)"
    printed = re.sub(r"\x1b\[[\d;]*m", "", python("-c", text))
    assert printed.count("gives [3. 3.]\n") == 6 and "-> 2     return a + b" in printed


@pytest.mark.parametrize("edit", [lambda text: text.replace("> 0", "< 100"), lambda text: "def broken(", None])
def test_files_may_change_or_go_between_the_import_and_the_first_call(edit, tmp_path, monkeypatch):
    texts = {
        "edited_helper": "def size(v):\n    return v if v > 0 else -v\n",
        "edited": "import tensorc, edited_helper\n@tensorc.compile\ndef f(x):\n"
        "    return edited_helper.size(x[0]) if x[1] > 0 else 0\n",
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    f = importlib.import_module("edited").f
    for name, text in texts.items():
        file = Path(sys.modules.pop(name).__file__)
        file.write_text(edit(text)) if edit else file.unlink()
    assert (f(np.array([-2.0, 1])), f(np.array([-2.0, -1]))) == (2, 0)


def test_source_that_was_not_shipped_is_named_as_the_cause():
    scope = {}
    exec(compile("def f(x):\n    return x if x[0] > 0 else -x", "frozen/model.py", "exec"), scope)
    with pytest.raises(tensorc.UnsupportedError, match=r"source of f, as frozen/model\.py is missing.*PyInstaller"):
        interpreted.compile(scope["f"])(np.ones(2))


def test_code_that_autoreload_puts_in_place_has_its_source(tmp_path):
    """IPython assigns the code of a definition that it has printed anew, and the attributes of a plain function."""
    text = "import tensorc\n\n@tensorc.compile\ndef clip(v):\n  return (v if v<1\n    else 1.0)\n"
    (file := tmp_path / "model.py").write_text(text)
    clip = runpy.run_path(str(file))["clip"]
    assert clip(3.0) == 1

    file.write_text(text := text.replace("1.0", "20.0"))
    definition, scope = ast.parse(text).body[1], {}
    definition.decorator_list = []
    exec(compile(ast.unparse(definition), str(file), "exec"), scope)
    for name in ("__code__", "__defaults__", "__kwdefaults__", "__dict__"):
        setattr(clip, name, getattr(scope["clip"], name))
    assert (clip(3.0), clip(0.5)) == (20, 0.5)


@pytest.mark.parametrize("size", [1, 300_000])
def test_ctrl_c_stops_an_endless_loop(size):
    @tensorc.compile
    def forever(x, limit):
        while x[0] < limit:
            x[:] = np.sin(x) + 1

    forever(x := np.zeros(size), 0.5)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            forever(x, 9.0)
    finally:
        signal.signal(signal.SIGALRM, before)
    forever(x := np.zeros(size), 1.5)  # and it still works
    assert x[-1] == pytest.approx(np.sin(1) + 1)
