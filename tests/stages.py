"""Holds every stage of the compiler, and the machine code, to what the interpreter makes of the traced IR."""

import numpy as np

from tensorc import passes
from tensorc._llvm.target import cpu_target, host_target
from tensorc._system import HOST
from tensorc.codegen_llvm.emit.cpu import generate
from tensorc.codegen_llvm.schedule.recipe import schedule
from tensorc.ir import interpret
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tests.direct import execute


def _outcome(run, args):
    args = [np.array(a) if np.ndim(a) else a for a in args]
    try:
        return [*run(args), *args]
    except (IndexError, ValueError) as error:
        return error


def _assert_same(got, want, stage):
    if isinstance(want, Exception) or isinstance(got, Exception):
        assert repr(got) == repr(want), stage
        return
    for a, b in zip(got, want, strict=True):
        assert np.asarray(a).dtype == np.asarray(b).dtype, stage
        np.testing.assert_allclose(a, b, rtol=2e-5, atol=2e-5, err_msg=stage, strict=True)


def assert_same_meaning(before, after, args, stage="", threads=3):
    want, got = (_outcome(lambda a: interpret(function, a, threads=threads), args) for function in (before, after))
    _assert_same(got, want, stage)


def all_stages(function):
    stages = passes.run(function)
    return stages | {"schedule": schedule(stages["loops"], host_target())}


def check_native(function, *argument_sets, cpus=("", "x86-64-v2"), expected=None):
    """`expected(*args)` stands in for the interpreter where that would be slow."""
    lowered = passes.run(function)["loops"]
    for target in (cpu_target(cpu) for cpu in cpus if not cpu or HOST.architecture == "x86_64"):
        compiled = generate(parse(format_function(schedule(lowered, target))), target)
        for args in argument_sets:
            want = _outcome((lambda a: expected(*a)) if expected else (lambda a: interpret(function, a)), args)
            got = _outcome(lambda a: execute(compiled, lowered, a, target=target), args)
            _assert_same(got, want, target.cpu)


def check_stages(function, *argument_sets):
    """Each stage must verify, print and parse back, and mean the same. Gives the stages."""
    stages = all_stages(function)
    for name, stage in stages.items():
        text = format_function(stage)
        parsed = parse(text)
        assert format_function(parsed) == text, name
        for args in argument_sets:
            assert_same_meaning(function, parsed, args, name)
    check_native(function, *argument_sets, cpus=[""])
    return stages
