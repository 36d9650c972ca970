"""The profile, the report and the graph tell of the user's lines. How exact the times are is a benchmark's matter."""

import re
import shutil
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import tensorc
from tensorc._program import render
from tensorc.codegen_llvm.schedule.line_costs import nanoseconds_by_line


def waves(x):
    """Not shown."""
    y = x + 1  # <b>"y" & \N</b>
    return np.sin(y[:, None] * x).sum()


def rolling(x):
    out = np.zeros(len(x))
    for t in range(100, len(x)):
        out[t] = out[t - 1] + np.percentile(x[t - 100 : t], 95)
    return waves(out[:10])


def line(fn, offset):
    return __file__, fn.__code__.co_firstlineno + offset


def test_a_kernel_is_shared_among_its_lines_by_their_work():
    def chain(x):
        y = x + 1
        z = np.exp(np.sin(y))
        return z * 2

    program = tensorc.compile(chain).lower(np.ones(1000))
    shares = nanoseconds_by_line(program._stage("schedule").body.ops, program._backend.target)
    assert program.explain().kernels == 1 and max(shares, key=shares.get)[:2] == line(chain, 2)


def test_the_profile_has_the_result_and_the_lines_of_helpers():
    x = np.linspace(0, 1, 300)
    profile = tensorc.compile(rolling).profile(x)
    assert profile.result == pytest.approx(rolling(x))
    assert {line(rolling, 3), line(waves, 3)} <= profile.seconds.keys() and min(profile.seconds.values()) >= 0
    assert all(text in str(profile) for text in ("out = np.zeros(len(x))", "def waves", "test_profile.py"))
    assert "Not shown" not in str(profile)


def test_the_profile_says_how_kernels_run_and_keeps_text_as_text():
    profile = tensorc.compile(waves).profile(np.linspace(0, 1, 2000))
    assert re.search(r"\d+%.*return np\.sin.*vectorised", str(profile))
    assert '# <b>"y" & \\N</b>' in "".join(ET.fromstring(profile._repr_html_()).itertext())


def test_whatever_a_profiled_call_changes_it_changes_once(capsys):
    class Counter:
        calls, total = 0, np.zeros(3)

        @tensorc.compile
        def count(self):
            self.calls += 1
            print("called")

    counter, x = Counter(), np.zeros(3)
    counter.count.profile()
    tensorc.compile(lambda x: np.add(x, 1, out=x)).profile(x=x)
    tensorc.compile(lambda: np.add(Counter.total, 1, out=Counter.total)).profile()
    assert (counter.calls, x[0], Counter.total[0], capsys.readouterr().out) == (1, 1, 1, "called\n")


def test_only_a_profile_has_timers_and_it_needs_data():
    compiled = tensorc.compile(waves)
    with pytest.raises(tensorc.UnsupportedError, match="needs real arguments"):
        compiled.profile(tensorc.spec("f64[n]"))
    assert compiled.compilations == 0 and "inttoptr" not in compiled.lower(np.ones(9)).llvm()


def test_the_report_opens_with_what_matters():
    opening = str(tensorc.compile(rolling).lower(np.ones(5000)).explain()).partition("\n\n")[0]
    assert "np.percentile" in opening and "called in a loop" in opening and opening.count("\n") < 6


def test_a_kernel_is_one_node_with_its_lines():
    program = tensorc.compile(waves).lower(np.ones(100))
    for stage in program.stages:
        assert "test_profile.py" in program.dot(stage)
    assert program.dot().count("[label=") == program.explain().kernels + 2  # and the argument and the result


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_text_stays_text_in_a_picture():
    picture = render(tensorc.compile(waves).lower(np.ones(100)).dot(), "svg")
    assert '# <b>"y" & \\N</b>' in "".join(ET.fromstring(picture).itertext()).replace("\xa0", " ")
