import pytest

from lastlook.client import Client
from testbed.rig import working_rig


@pytest.fixture
def server(tmp_path):
    """One for each test: small tables of one source cannot always be told apart."""
    with working_rig(tmp_path / "workspace") as rig:
        yield rig


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def new_experiment(client, api):
    """As the client sees it, with its baseline finished."""
    return lambda *table, **fields: client.experiment(api.experiment(*table, **fields)["id"]).wait()
