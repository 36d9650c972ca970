"""Tables, images, buffers and lists are read afresh on each call, and their own rules are kept or refused."""

import array
import collections
import struct

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import tensorc
from tensorc.frontend.evaluator.array_likes import CONVERT_FIRST
from tests import interpreted


def series(n):
    """With a missing value and shuffled labels, which show where pandas' own rules apply."""
    return pd.Series([np.nan, *np.arange(n - 1) ** 2 % 7], np.arange(n)[::-1], name="price")


def frame(n):
    return pd.DataFrame({"price": np.arange(n) / 4, "volume": np.arange(n) % 3, "name": ["a"] * n})


def numeric_frame(n):
    return frame(n)[["price", "volume"]]


def grid(n):
    return xr.DataArray(np.arange(2.0 * n).reshape(2, n), {"t": np.arange(n) * 2}, ("x", "t"), attrs={"scale": n / 2})


def image(n):
    return Image.fromarray(np.arange(6 * n, dtype=np.uint8).reshape(2, n, 3))


def chunk(n):
    return np.arange(n, 3 * n, dtype=np.int16).tobytes()


def numbers(n):
    return [k / 7 for k in range(n)]


class Column:
    def __init__(self, n):
        self.data = np.arange(n) / 2

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.data * 2, dtype)


class Exposed:
    def __init__(self, n):
        self.data = np.arange(n) / 2
        self.__array_interface__ = self.data.__array_interface__

    __array_interface__ = None


def by_names(table):
    return sum(table[name].to_numpy().sum() for name in table.columns if name != "name")


def assigned(x):
    out = np.zeros(len(x), np.float32)
    out[:] = x
    return out


def checksum(data):
    total = 1
    for byte in data:
        total = (total * 31 + byte) % 65521
    return total + data[-1]


def written(x):
    first = np.array(x)
    first[0] = 9
    return first, np.asarray(x)


def changed_before(column):
    column.data[0] = 5
    return np.asarray(column)


READS = [
    (series, lambda s: np.diff(np.asarray(s, dtype=np.float32))),
    (series, lambda s: s.to_numpy() * s.values + len(s) + s.shape[0] + s.size),
    (series, lambda s: s.to_numpy(np.float32, na_value=0)),
    (series, lambda s: np.ascontiguousarray(s)[s.index.to_numpy()]),
    (series, lambda s: (s.iloc[1], s[1], np.asarray(s.iloc[1:]), s.name, s.dtype == float)),
    (series, lambda s: s.values if isinstance(s, pd.Series) and hasattr(s, "index") else None),
    (series, lambda s: (sum(v for v in s if v == v), sum(s.iloc[k] * k for k in range(1, len(s))), s.iat[-1])),
    (series, assigned),
    (series, written),
    (lambda n: series(n).astype("Float64"), lambda s: np.asarray(s, dtype=float) + 1),
    (lambda n: pd.Series(pd.date_range("2020", periods=n)), lambda s: np.diff(s.to_numpy())),
    (frame, lambda f: f["price"].to_numpy() * f.volume.values),
    (frame, lambda f: f[["price", "volume"]].to_numpy().sum(axis=1)),
    (frame, lambda f: np.column_stack([f["price"], f["volume"]])),
    (frame, lambda f: ("price" in f, "cost" in f, [name for name in f], f.loc[1:2, "price"].values)),
    (frame, by_names),
    (numeric_frame, lambda f: np.asarray(f).T @ f.values),
    (grid, lambda g: g.values.mean(axis=0) * g["t"].values * g.attrs["scale"] + g.data + g.to_numpy() + g.sizes["t"]),
    (lambda n: grid(n).to_dataset(name="heat"), lambda d: np.asarray(d["heat"]) + d.heat.values),
    (image, lambda im: np.asarray(im, np.float32) @ np.array([0.25, 0.5, 0.25]) / im.width),
    (image, lambda im: (np.mean(im), np.sqrt(im), np.array(im)[:, ::-1])),
    (chunk, lambda b: np.abs(np.frombuffer(b, np.int16) / 32768).max() / len(b)),
    (chunk, lambda b: np.frombuffer(b, ">i2", 2, offset=1) + np.frombuffer(b[4:], dtype="u1")[0]),
    (chunk, lambda b: np.frombuffer(b, "u1").sum() if b[:2] != b"RI" and b else 0),
    (chunk, lambda b: np.frombuffer(b, np.int16, len(b) // 4, len(b) // 3) + 1),
    (chunk, lambda b: np.frombuffer(b, np.int16, offset=b[0] % 2 * 2) + 1),
    (chunk, checksum),
    (lambda n: bytearray(chunk(n)), checksum),
    (lambda n: memoryview(chunk(n)).cast("h"), lambda m: np.asarray(m[1:]) * m[0]),
    (lambda n: array.array("f", numbers(n)), lambda a: (np.ones(1, "f4") * a, np.sum(a), a[1], sum(a))),
    (numbers, lambda x: np.asarray(x).mean()),
    (numbers, lambda x: len(x) * np.std(x) + np.sin(x) + np.ones(1) * x if x else None),
    (lambda n: collections.deque(numbers(n)), lambda x: np.array(x).std()),
    (numbers, assigned),
    (numbers, written),
    (lambda n: [[k, 2 * k] for k in range(n)], lambda rows: np.array(rows, np.int8) * 20),
    (lambda n: list(range(n)), lambda rows: np.arange(30.0)[rows]),
    (lambda n: {"samples": numbers(n)}, lambda record: np.cumsum(record["samples"])),
    (Column, lambda c: np.asarray(c, np.float32) + np.exp(c) + np.mean(c)),
    (Column, changed_before),
    (Exposed, lambda x: np.asarray(x) + 1),
]


@pytest.mark.parametrize(("make", "fn"), READS)
def test_each_call_reads_afresh(make, fn):
    compiled = interpreted.compile(fn)
    for n in (4, 5, 6, 7, 20):
        np.testing.assert_equal(got := compiled(make(n)), want := fn(make(n)))
        assert type(got) is type(want) and getattr(got, "dtype", None) == getattr(want, "dtype", None)
    assert compiled.compilations <= 3


ARGUMENTS = dict.fromkeys(["array_equal", "convolve", "correlate", "dot", "isin", "outer"], lambda x: (x, x))
ARGUMENTS |= dict.fromkeys(["column_stack", "concatenate", "hstack", "stack", "vstack"], lambda x: ([x, x],))
ARGUMENTS |= dict.fromkeys(["full_like", "percentile", "quantile"], lambda x: (x, 1))
ARGUMENTS |= dict.fromkeys(["interp", "where"], lambda x: (x, x, x))
ARGUMENTS |= {"digitize": lambda x: (x, [1, 2]), "polyfit": lambda x: (x, x, 1)}


@pytest.mark.parametrize("name", CONVERT_FIRST)
def test_numpy_only_converts_a_table_where_we_take_it_to(name):
    fn = getattr({"fft": np.fft, "rfft": np.fft, "norm": np.linalg}.get(name, np), name)
    arguments = ARGUMENTS.get(name, lambda x: (x,))
    values = series(6).fillna(2).astype(int) if name in ("bincount", "histogram", "polyfit") else series(6)
    for table in (values, xr.DataArray(values)):
        got, want = fn(*arguments(table)), fn(*arguments(values.to_numpy()))
        assert type(got) is type(want) and (name == "empty_like" or repr(got) == repr(want))


def written_twice(table):
    table.to_numpy()[0] = 0
    return table.to_numpy()


OWN_RULES = [
    (series, lambda s: np.log(s)),
    (series, lambda s: np.sum(s)),
    (series, lambda s: s.mean()),
    (series, lambda s: s + s),
    (series, lambda s: s == s),
    (series, lambda s: s > 0),
    (series, lambda s: -s),
    (series, lambda s: s.values * s),
    (series, lambda s: s[s.values > 0]),
    (series, lambda s: sum(s[k] for k in range(100))),
    (series, lambda s: s[np.argmax(s.values)]),
    (frame, lambda f: f.__setitem__("cost", 1)),
    (frame, lambda f: f.groupby("name")),
    (grid, lambda g: np.exp(g)),
    (grid, lambda g: g.sel(t=2)),
    (image, lambda im: np.transpose(im)),
    (lambda n: array.array("f", numbers(n)), lambda a: a[1:]),
]


@pytest.mark.parametrize(("make", "fn"), OWN_RULES)
def test_what_has_rules_of_its_own_is_refused_by_name(make, fn):
    with pytest.raises(tensorc.UnsupportedError, match=rf"^.*{type(make(4)).__name__}.*np\.asarray or \.to_numpy"):
        interpreted.compile(fn)(make(4))


def test_a_write_to_a_copy_is_not_seen_by_the_next_read():
    with pytest.raises(tensorc.UnsupportedError, match="makes a new array each time"):
        interpreted.compile(written_twice)(numeric_frame(4))


def doubled(table):
    table["price"] = table["price"] * 2


@pytest.mark.parametrize(
    ("make", "change", "read"),
    [
        (frame, doubled, lambda table: table["price"].to_numpy()),
        (numbers, lambda x: x.append(1.0), np.array),
        (lambda n: [numbers(n)], lambda x: x[0].append(1.0), np.array),
        (lambda n: bytearray(n), lambda x: x.__setitem__(0, 1), np.asarray),
    ],
)
def test_a_host_function_cannot_change_one_unnoticed(make, change, read):
    x = make(40)
    host = tensorc.host(lambda: change(x))
    with pytest.raises(tensorc.UnsupportedError):
        tensorc.compile(lambda: (host(), read(x).sum()))()


def test_a_missing_column_is_an_error_only_while_it_is_missing():
    cost = interpreted.compile(lambda table, x: table["cost"].values if x[0] > 0 else x)
    with pytest.raises(KeyError, match="cost"):
        cost(frame(2), np.ones(2))
    assert cost(frame(2).assign(cost=3.0), np.ones(2)).tolist() == [3, 3]


def test_a_series_is_neither_copied_nor_written():
    def clear(s):
        s.values[0] = 0

    prices = series(5)
    assert np.shares_memory(tensorc.compile(lambda s: np.asarray(s, float)[1:])(prices), prices.values)
    with pytest.raises(ValueError, match="read-only"):
        interpreted.compile(clear)(prices)


def test_a_buffer_is_written_in_place_and_can_grow_afterwards():
    @tensorc.compile
    def halve(buffer):
        np.frombuffer(buffer, np.int16)[:] //= 2
        return np.frombuffer(buffer, np.int16)[0]

    buffer = bytearray(chunk(4))
    assert halve(buffer) == buffer[0] == 2
    buffer.append(0)
    with pytest.raises(ValueError, match="multiple of element size"):
        halve(buffer)


def appended(x):
    total = 0
    for k in range(40):
        total += np.asarray(x).sum()
        x[0] = k
    return total


@pytest.mark.parametrize(
    ("fn", "values"),
    [
        (lambda b: len(b.decode()), [b"ab", b"cde"]),
        (lambda b: {b"ab": 1, b"cd": 2}[b], [b"ab", b"cd"]),
        (lambda b: np.frombuffer(b, "u1")[struct.unpack("<H", b[:2])[0]], [b"\2\0ab", b"\3\0ab"]),
        (lambda axes: np.ones((2, 3)).transpose(np.array(axes)).shape, [[0, 1], [1, 0]]),
        (lambda x: np.array(x).dtype, [[1, 2], [1, 2.5], [True], [], [1j]]),
        (appended, [[1.0, 2.0]]),
    ],
)
def test_lists_and_bytes_serve_for_other_things_too(fn, values):
    compiled = interpreted.compile(fn)
    for value in values:
        assert compiled(value[:]) == fn(value[:])


def test_a_list_of_numbers_is_not_written_out():
    mean = tensorc.compile(lambda values: np.asarray(values).mean())
    short, long = (mean.lower(numbers(n)).ir("traced").count("\n") for n in (30, 300))
    assert short == long


def test_a_saved_program_reads_lists_and_bytes_and_keeps_a_captured_table(tmp_path):
    table = frame(3)

    def fn(weights, data):
        return table["price"].to_numpy() * np.asarray(weights) + np.frombuffer(data, np.uint8)[0]

    tensorc.compile(fn).lower([1, 2, 3], b"ab").save(tmp_path / "saved")
    np.testing.assert_array_equal(tensorc.load(tmp_path / "saved")([4, 5, 6], b"cd"), fn([4, 5, 6], b"cd"))
