"""`Program.save` and `tensorc.load`."""

import copy
import io
import json
import os
import pickle
import stat
import tracemalloc
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tensorc
from tensorc._saved import archive
from tensorc.ir import errors
from tests.scripts import python

KEPT = Path(__file__).with_name("kept")
X = np.arange(12, dtype=np.float32).reshape(4, 3)
WEIGHTS = X[:3].T.copy()
SETTINGS = {"gain": 2.0}


def predict(x, bias=1):
    y = x @ WEIGHTS * SETTINGS["gain"] + bias
    return {"y": y, "top": y.max(), "views": (y[1:], x.T)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.tensorc"


@pytest.fixture
def reloaded(path):
    def save_and_load(fn, *args, **kwargs):
        (fn if hasattr(fn, "lower") else tensorc.compile(fn)).lower(*args, **kwargs).save(path)
        return tensorc.load(path)

    return save_and_load


def test_it_takes_any_size_and_keeps_what_was_captured(reloaded, monkeypatch):
    loaded = reloaded(predict, tensorc.spec("f32[n, 3]"))
    expected = [predict(x) for x in (X, X[:2])]
    monkeypatch.setitem(SETTINGS, "gain", 5.0)
    monkeypatch.setitem(globals(), "WEIGHTS", -WEIGHTS)
    np.testing.assert_equal([loaded(X), loaded(x=X[:2])], expected)
    assert loaded.compilations == 1
    np.testing.assert_equal(pickle.loads(pickle.dumps(loaded))(X), expected[0])


def test_it_runs_with_no_source_and_no_pickle(reloaded, path):
    reloaded(predict, X)
    code = f"""
import sys, numpy as np, tensorc
sys.addaudithook(lambda event, args: event == "pickle.find_class" and sys.exit("unpickled"))
print(tensorc.load({str(path)!r})(np.arange(12, dtype="f4").reshape(4, 3))["top"])
"""
    assert float(python("-c", code)) == predict(X)["top"]


@pytest.mark.parametrize("table", [X, X.T, X[::-1, ::2], np.broadcast_to(X[0], (2, 3)), X.astype(">f4"), X[:0]])
def test_captured_arrays_of_any_layout(reloaded, table):
    np.testing.assert_array_equal(reloaded(lambda k: table * k, 2.0)(3.0), table * 3)


@pytest.mark.parametrize("count", [1, 2])
def test_a_captured_field_is_saved_without_its_neighbours_and_can_be_written(reloaded, path, count):
    scores = np.array([(b"ann", 1.0)] * count, [("name", "S3"), ("score", "f8")])["score"]

    def add(k):
        scores[:] += k
        return scores

    loaded = reloaded(add, 1.0)
    assert [loaded(1.0).tolist(), loaded(1.0).tolist()] == [[2] * count, [3] * count]
    assert b"ann" not in path.read_bytes()


def test_a_memory_map_is_saved_as_the_part_that_is_read(reloaded, path):
    np.save(path.with_name("records.npy"), np.arange(10_000.0))
    records = np.load(path.with_name("records.npy"), mmap_mode="r")
    assert reloaded(lambda k: records[5] * k, 1.0)(2.0) == 10 and path.stat().st_size < 5000


def test_a_captured_device_array_is_refused(reloaded, monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    weights = tensorc.cuda.to_device(X)
    with pytest.raises(tensorc.UnsupportedError, match="captures an array on the GPU"):
        reloaded(lambda: weights * 2)


def test_it_writes_to_arguments_and_to_its_own_copy_of_a_method_s_object(reloaded):
    class Counter:
        total = np.zeros(3)

        @tensorc.compile
        def add(self, x, *, out):
            self.total += x
            out[...] = self.total

    counter, out = Counter(), np.zeros(3)
    add = reloaded(counter.add, np.ones(3), out=out)
    add(np.ones(3), out=out)
    add(out=out, x=np.ones(3))
    assert out.tolist() == [2, 2, 2] and not counter.total.any()


def test_host_calls_and_errors_survive(reloaded, capsys):
    class Singular(ArithmeticError):
        pass

    rng = np.random.default_rng(1)

    def solve(a):
        print("trace", a.trace())
        if a[0, 0] == 0:
            raise Singular("no pivot")
        return np.linalg.solve(a, rng.normal(size=2))

    loaded = reloaded(solve, np.eye(2))
    np.testing.assert_array_equal([loaded(np.eye(2)), loaded(np.eye(2))], [solve(np.eye(2)), solve(np.eye(2))])
    assert capsys.readouterr().out == "trace 2.0\n" * 4
    with pytest.raises(ArithmeticError, match="no pivot"):
        loaded(np.zeros((2, 2)))


def test_other_arguments_are_refused_with_what_it_takes(reloaded):
    loaded = reloaded(predict, tensorc.spec("f32[n, 3]"))
    for args in [(X.astype(float),), (X.T,), (), (X, 2)]:
        with pytest.raises(TypeError, match=r"It takes \(x: float32\[n\d, 3\]"):
            loaded(*args)


def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(reloaded, path):
    reloaded(predict, X)
    before, state, counts = path.read_bytes(), types.SimpleNamespace(steps=0), {"steps": 0}
    lookup = tensorc.host(lambda x: x, result=tensorc.spec("f32[4, 3]"))

    def step(x):
        state.steps += 1

    def count(x):
        counts["steps"] += 1

    for fn in (step, count, lambda x: lookup(x)):
        with pytest.raises(tensorc.UnsupportedError):
            reloaded(fn, X)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_copy_goes_on_from_the_present_state_by_itself(reloaded, duplicate):
    total, rng = np.zeros((2, 2))[:, 0], np.random.default_rng(0)

    def add(x):
        total[:] += x
        return total + rng.random()

    loaded = reloaded(add, np.ones(2))
    expected = [add(np.ones(2)) for _ in range(3)]
    np.testing.assert_array_equal([loaded(np.ones(2)), loaded(np.ones(2))], expected[:2])
    np.testing.assert_array_equal([duplicate(loaded)(np.ones(2)), loaded(np.ones(2))], [expected[2]] * 2)


def members(path):
    with zipfile.ZipFile(path) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


class Diverged(ArithmeticError):
    pass


def appended(x):
    message = "bad "
    message += format(x, ".1f")
    return message


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ValueError, lambda x: f"bad {x}"),
        (KeyError, lambda x: "bad %f" % x),  # noqa: UP031
        (np.linalg.LinAlgError, lambda x: "bad " + str(x)),
        (Diverged, appended),
    ],
)
def test_an_error_s_message_may_hold_data(reloaded, error, message):
    def fn(x):
        if x[0] > 1:
            raise error(message(x[0]))

    with pytest.raises(error, match=r"bad 2\.5"):
        reloaded(fn, np.zeros(1))(np.array([2.5]))


class Stalled(RuntimeError):
    def __init__(self, *, step):
        super().__init__(f"stalled at {step}")


def test_an_error_with_its_own_init_is_made_by_it_or_else_stands_as_its_base(reloaded, monkeypatch):
    def fn(x):
        if x[0] > 1:
            raise Stalled(step=7)
        if x[0] < 0:
            raise Stalled(step=x[0])

    loaded = reloaded(fn, np.zeros(1))
    with pytest.raises(Stalled, match=r"stalled at -2\.5"):
        loaded(np.array([-2.5]))
    monkeypatch.delitem(errors.ERRORS, errors.register(Stalled))
    for x, message in ((2.0, "stalled at 7"), (-2.5, r"-2\.5")):
        with pytest.raises(RuntimeError, match=message):
            loaded(np.array([x]))


RECORDS = np.arange(1.0, 601).reshape(100, 6)
COLUMN, BY_COLUMNS, FIELDS = RECORDS[::-1, 2], np.asfortranarray(RECORDS), (RECORDS, np.array(1.0))
NO_ROWS, ROWS = np.empty((0, 3)), np.array([70, 9, 4])


def first_rows(x):
    for k in range(4):
        x = x + RECORDS[k, 0]
    return x


@pytest.mark.parametrize(
    ("fn", "read"),
    [
        (lambda x: x / len(RECORDS) + RECORDS.shape[1] + RECORDS.dtype.itemsize, []),
        (lambda x: np.zeros_like(RECORDS) + x[0], []),
        (lambda x: (RECORDS * 2, x)[1], []),
        (lambda x: x + FIELDS[1], [1]),
        (lambda x: x + RECORDS[3, 1:4], RECORDS[3, 1:4]),
        (lambda x: x @ BY_COLUMNS[10:16:2, ::-5], RECORDS[10:16:2, ::5]),
        (lambda x: x + RECORDS[0, :3] - RECORDS[-1, 3:], [RECORDS[0, :3], RECORDS[-1, 3:]]),
        (lambda x: x + RECORDS.reshape(-1)[60:63], [61, 62, 63]),
        (lambda x: x + COLUMN[:3], COLUMN[:3]),
        (lambda x: x + RECORDS[x.argmax(), 1], RECORDS[:, 1]),
        (lambda x: x + RECORDS[:0].sum(), []),
        (lambda x: x + NO_ROWS.sum(axis=0), []),
        (lambda x: x + COLUMN[[1, -5, 1]], COLUMN[[1, -5]]),
        (lambda x: x + RECORDS[np.arange(3)[:, None] * 7 + [0, 7], 4].sum(), RECORDS[:22:7, 4]),
        (lambda x: x + RECORDS[ROWS[1:], ::5].sum() + RECORDS[ROWS[1], 0], [*RECORDS[[9, 4], ::5].flat, 9, 4]),
        (lambda x: x + (COLUMN[ROWS + 99].sum() if x[0] > 1e9 else 0), ROWS),
        (first_rows, RECORDS[:4, 0]),
    ],
)
def test_only_what_it_can_read_of_a_captured_array_is_saved(reloaded, path, fn, read):
    np.testing.assert_array_equal(reloaded(fn, X[1])(X[2]), fn(X[2]))
    arrays = [np.load(io.BytesIO(content)) for name, content in members(path).items() if name.endswith(".npy")]
    assert {value for array in arrays for value in array.flat} - {0} == set(np.ravel(read))
    assert sum(array.size for array in arrays) <= 2 * np.size(read) + 1


def test_a_captured_array_that_is_returned_stays_whole(reloaded):
    np.testing.assert_equal(reloaded(lambda x: (x + RECORDS[0, 0], RECORDS), X)(X), (X + 1, RECORDS))


def test_memory_that_would_no_longer_be_shared_is_refused(reloaded):
    state = np.zeros(4)
    head, tail = state[:3], state[1:]

    def bump(x):
        head[:] += x
        return tail.sum()

    with pytest.raises(tensorc.UnsupportedError, match="overlaps another"):
        reloaded(bump, 1.0)
    with pytest.raises(tensorc.UnsupportedError, match="also captures"):
        reloaded(lambda x: x - state, state)


def test_it_holds_no_folder_and_no_line_of_source(reloaded, path):
    def solve(a, k):
        return np.linalg.inv(a)[k]  # a remark

    loaded = reloaded(solve, np.eye(2), np.array([0]))
    content = b"".join(members(path).values())
    assert os.fsencode(Path(__file__).parent) not in content and b"a remark" not in content
    where = rf"test_saved\.py:{solve.__code__.co_firstlineno + 1} in solve$"
    with pytest.raises(IndexError, match=where):
        loaded(np.eye(2), np.array([5]))
    with pytest.raises(np.linalg.LinAlgError, match=where):
        loaded(np.zeros((2, 2)), np.array([0]))


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_again_keeps_permissions_and_links(reloaded, path, mode):
    (real := path.with_name("real")).touch()
    real.chmod(mode)
    path.symlink_to(real)
    reloaded(predict, X)
    assert path.is_symlink() and stat.S_IMODE(real.stat().st_mode) == mode


def repack(path, changes, method=zipfile.ZIP_STORED):
    parts = members(path) | changes
    with zipfile.ZipFile(path, "w", method) as zipped:
        for name, content in parts.items():
            zipped.writestr(name, content)


@pytest.mark.parametrize("name", ["program.json", "program.tir", "0.npy"])
def test_a_member_that_inflates_out_of_proportion_is_refused_unread(reloaded, path, monkeypatch, name):
    monkeypatch.setattr(archive, "ALLOWANCE", 10_000)
    reloaded(predict, X)
    repack(path, {}, zipfile.ZIP_DEFLATED)
    np.testing.assert_equal(tensorc.load(path)(X), predict(X))
    repack(path, {name: members(path)[name] + b" " * 4_000_000}, zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"program\.tensorc is refused: {name} would inflate"):
            tensorc.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_large_weights_load_however_well_they_would_compress(reloaded, monkeypatch):
    monkeypatch.setattr(archive, "ALLOWANCE", 0)
    weights = np.ones(500_000)
    assert reloaded(lambda k: (weights * k).sum(), 1.0)(2.0) == 1_000_000


def test_an_array_cannot_claim_more_memory_than_it_fills(reloaded, path):
    table = np.ones(300_000, bool)
    reloaded(lambda x: (x + 1, table), X)
    whole = path.read_bytes()
    repack(path, {"0.npy": members(path)["0.npy"].replace(b"(300000,), }      ", b"(300000000000,), }")})
    with pytest.raises(ValueError, match="header promises"):
        tensorc.load(path)
    path.write_bytes(whole)
    edit_description(
        path, lambda old: {"objects": [["tuple", 8192] if o == ["tuple", 1] else o for o in old["objects"]]}
    )
    with pytest.raises(ValueError, match="spread 300,000 bytes"):
        tensorc.load(path)


def edit_description(path, change):
    description = json.loads(members(path)["program.json"])
    repack(path, {"program.json": json.dumps(description | change(description))})


def test_bad_files_are_refused_by_name(reloaded, path):
    reloaded(predict, X)
    whole = path.read_bytes()
    for content in (b"", whole[:100], whole[:-5], whole.replace(b"func @", b"func  ")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"program\.tensorc is truncated or damaged"):
            tensorc.load(path)
    path.write_text("def predict(x): ...")
    with pytest.raises(ValueError, match=r"program\.tensorc is not a program"):
        tensorc.load(path)
    path.write_bytes(whole)
    edit_description(path, lambda old: {"objects": [*old["objects"], ["name", "json", "loads"]]})
    with pytest.raises(ValueError, match=r"mentions json\.loads"):
        tensorc.load(path)
    edit_description(path, lambda old: {"format": 99})
    with pytest.raises(ValueError, match=r"program\.tensorc has format version 99"):
        tensorc.load(path)


def test_a_file_of_version_1_still_loads():
    np.testing.assert_equal(tensorc.load(KEPT / "predict-1.tensorc")(X), predict(X))
