"""`tensorc.compile` as an engine gives what pandas' own does."""

import math

import numpy as np
import pandas as pd
import pytest

import tensorc

FRAME = pd.DataFrame({"low": [1.0, np.nan, 2.0], "high": [4, 8, 3]}, index=list("cab"))


def clipped(row, limit, scale=1):
    return row.max() * scale if row.sum() < limit else 0.5


@pytest.mark.parametrize(
    ("fn", "options"),
    [
        (lambda row: row.max() - row.min(), {"axis": 1}),
        (lambda column: np.cumsum(column) / column[0], {}),
        (lambda row: row[::-1] > 2, {"axis": "columns"}),
        (clipped, {"axis": 1, "args": (5.5,), "scale": 2}),
        (np.sqrt, {"axis": "index"}),
    ],
)
def test_apply(fn, options):
    got, want = FRAME.apply(fn, raw=True, engine=tensorc.compile, **options), FRAME.apply(fn, raw=True, **options)
    assert got.equals(want)


@pytest.mark.parametrize(
    ("fn", "column", "action"),
    [(lambda v: 0 if v > 3 else v / 2, "high", None), (math.floor, "low", "ignore"), (lambda v: v > 1, "low", None)],
)
def test_map(fn, column, action):
    engine, series = tensorc.compile(cache=False), FRAME[column]
    pd.testing.assert_series_equal(series.map(fn, action, engine=engine), series.map(fn, action))


def test_a_lambda_that_is_made_anew_is_compiled_once_and_is_never_stale(caplog):
    caplog.set_level("INFO", "tensorc")
    for gain in (1.5, 2.5, 3.5, 4.5):
        assert FRAME.apply(lambda row: row[1] * gain, axis=1, raw=True, engine=tensorc.compile)["c"] == 4 * gain
    assert len(caplog.messages) <= 2


def test_series_and_text_are_refused():
    with pytest.raises(tensorc.UnsupportedError, match="pass raw=True"):
        FRAME.apply(lambda row: row["low"], axis=1, engine=tensorc.compile)
    with pytest.raises(tensorc.UnsupportedError, match="select the numeric columns"):
        FRAME.assign(name="a").apply(len, raw=True, engine=tensorc.compile)
