import gc
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

from testbed.rig import working_rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_finish():
    """What the imports made lives for good, and need not be searched for garbage."""
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The folder of real tables."""
    folder = os.environ.get("LASTLOOK_TEST_DATA")
    if not folder:
        pytest.skip("LASTLOOK_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by many tests, so each uses a table of its own and stops what it leaves running."""
    with working_rig(tmp_path_factory.mktemp("workspace")) as server:
        yield server


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture
def empty_api(tmp_path):
    """For a test whose tables other tests use too."""
    with working_rig(tmp_path / "workspace") as server:
        yield server.api


@pytest.fixture
def lookalikes():
    """Two tables from one source, with no column left in its units to show that their rows differ."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(600, 7)) @ random.normal(size=(7, 7))
    table = pl.DataFrame(rows, schema=["age", "height", "weight", "pulse", "iron", "sugar", "y"])
    return table.head(300), table.tail(300).select(pl.all() * 900 + 50_000)
