"""Where `theano.config` gets its values."""

import os

import pytest

from tensorc.theano.configparser import Config, _user_flags


@pytest.fixture
def configured(tmp_path, monkeypatch):
    def config(*files, flags=""):
        paths = [tmp_path / f"rc{k}" for k in range(len(files))]
        for path, content in zip(paths, files):
            path.write_bytes(content)
        monkeypatch.setenv("THEANORC", os.pathsep.join(map(str, [*paths, tmp_path / "absent"])))
        monkeypatch.setenv("THEANO_FLAGS", flags)
        return Config(_user_flags())

    return config


@pytest.mark.parametrize(
    "content",
    [
        b"[global]\nfloatX = float32\n",
        b"[global]\nfloatx = float32\n",
        b"[global]\nFLOATX: 32\n",
        b"\xef\xbb\xbf[global]\r\nfloatX = float32\r\n",
        b"# caf\xe9\n[global]\nfloatX = float32\n",
        b"[DEFAULT]\nbits = 32\n[global]\nfloatX = float%(bits)s\nbase_compiledir = 100%\n",
    ],
)
def test_ways_to_write_a_file(configured, content):
    assert configured(content).floatX == "float32"


def test_the_last_value_wins(configured):
    files = b"[global]\nfloatX = float16\nmode = FAST_COMPILE\n", b"[global]\nfloatx = float32\n"
    assert (configured(*files).floatX, configured(*files).mode) == ("float32", "FAST_COMPILE")
    assert configured(*files, flags="floatX=float16, floatX=float64").floatX == "float64"


def test_sections(configured):
    content = b"[Global]\nfloatX = float32\n[scan]\nallow_gc = False\n[dnn.conv]\nalgo_fwd = small\n[mode]\nx = 1\n"
    config = configured(content, flags="gcc.cxxflags='-Wl,-z,mode=1',dnn.conv.precision=as_input")
    assert (config.floatX, config.mode, config.allow_gc, config.scan.allow_gc) == ("float64", "Mode", True, False)
    assert (config.dnn.conv.algo_fwd, config.dnn.conv.precision) == ("small", "as_input")
    assert config.gcc.cxxflags == "-Wl,-z,mode=1"


def test_a_flag_in_the_wrong_case_is_pointed_out(configured):
    with pytest.warns(UserWarning, match="write floatX"):
        assert configured(flags="floatx=float32").floatX == "float64"
