"""A seeded slice of the fuzzer, the programs in which it has found faults, and its own ability to find one."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from tests import interpreted
from tests.fuzz_python import judge as judging
from tests.fuzz_python.judge import judge, report
from tests.fuzz_python.programs import Program
from tests.fuzz_python.writer import lines, read_idioms, write_program

CALL = "f(np.array([-1.5], 'float32'), np.array([200], 'uint8'), 3, 0.5, True)"


def read_programs(file):
    return dict(entry.split("\n", 1) for entry in Path(__file__).with_name(file).read_text().split("=== ")[1:])


FOUND = read_programs("found.txt")


def test_random_programs():
    verdicts = {seed: judge(write_program(seed), native=seed % 10 == 0) for seed in range(120)}
    assert not {seed: verdict for seed, verdict in verdicts.items() if verdict.outcome == "differed"}
    assert sum(verdict.outcome == "agreed" for verdict in verdicts.values()) >= 0.75 * len(verdicts)


@pytest.mark.parametrize("name", FOUND)
def test_programs_that_were_wrong(name):
    assert judge(Program.parse(FOUND[name]), native=True) == ("agreed", "", "")


@pytest.mark.parametrize("corner", list(read_idioms("corners.txt")), ids=lambda corner: corner.name)
def test_corners_of_python(corner):
    """Each gives `r`. It agrees with Python unless its title says otherwise, and may be refused without source."""
    first = "f(np.array([1.5, -2, 4]), np.array([3, 1, 2]), 2, 0.5, True)"
    other = "f(np.array([0.25, np.nan, -1, 3]), np.array([1, 5, 0, 2]), 3, -1.25, False)"
    script = first, first, *(line for change in lines(corner.changes) for line in (change, first)), other
    program = Program(tuple(lines(corner.definitions)), tuple(lines(corner.body)), ("r",), script)
    assert judge(program, native=False).outcome == ("refused" if corner.name.endswith("is refused") else "agreed")
    assert judge(dataclasses.replace(program, has_source=False), native=False).outcome != "differed"


def test_the_constructor_of_a_library_base_is_refused():
    definitions = "class Settings(collections.UserDict):", "    pass"
    assert (
        judge(Program(definitions, ("r = Settings(lr=s)['lr']",), ("r",), (CALL,)), native=False).outcome == "refused"
    )


def plant(monkeypatch, **changes):
    """Makes every trace lose a part of its signature."""
    trace = interpreted.trace

    def faulty(*args):
        traced = trace(*args)
        return traced._replace(signature=dataclasses.replace(traced.signature, **changes))

    monkeypatch.setattr(interpreted, "trace", faulty)


def test_random_programs_find_a_planted_fault(monkeypatch):
    for program in map(write_program, range(40)):
        if judge(program, native=False).outcome == "agreed":
            with monkeypatch.context() as patch:
                plant(patch, effects=())
                if (found := judge(program, native=False)).outcome == "differed":
                    assert "Error" not in found.kind
                    return
    pytest.fail("no program noticed that writes to outside objects are lost")


def test_a_difference_is_shrunk(monkeypatch):
    plant(monkeypatch, effects=())
    body = "r = k + 1", "for _ in range(2):", "    log.append(k)", "t = 2 * s"
    text = report(Program(("log = []", "unused = 1"), body, ("r", "t"), (CALL, "log.clear()", CALL)), native=False)
    least = Program(("log = []",), ("log.append(k)",), (), (CALL,))
    assert text == f"{least}# call 1: log[0] is 'nothing', not 3"
    assert Program.parse(str(least)) == least


@pytest.mark.parametrize(
    ("line", "answer", "outcome"),
    [
        ("r = k", np.int64(3), "agreed"),
        ("r = k", 3.0, "differed"),
        ("r = k", np.float64(3), "differed"),
        ("r = flag", 1, "differed"),
        ("r = a[0]", 200, "differed"),
        ("r = a[0]", np.int64(200), "differed"),
        ("r = 0.0 * s", -0.0, "differed"),
        ("r = x[0] if x[0] > 0 else 0", np.float32(0), "agreed"),
        ("r = x[0] if x[0] > 0 else 2**24 + 1", np.float32(2**24), "differed"),
        ("r = k * 2**62 // 8", OverflowError(), "agreed"),
        ("r = k * 2**60 // 8", OverflowError(), "differed"),
        ("r = k // 0", KeyError(), "differed"),
    ],
)
def test_the_judge_grants_the_licences_of_the_contract_and_no_more(monkeypatch, line, answer, outcome):
    def compiled(*args):
        if isinstance(answer, Exception):
            raise answer
        return (answer,)

    monkeypatch.setattr(judging, "Interpreted", lambda fn: compiled)
    program = Program((), (line,), ("r",), (CALL,), meeting_floats=("r",) if " if " in line else ())
    assert judge(program, native=False).outcome == outcome
