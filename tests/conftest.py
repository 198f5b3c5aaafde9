import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real tables."""
    folder = os.environ.get("LASTLOOK_TEST_DATA")
    if not folder:
        pytest.skip("LASTLOOK_TEST_DATA is not set")
    return Path(folder)
