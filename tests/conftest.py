"""Keeps the tests out of the user's own disk cache."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    os.environ["TENSORC_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
