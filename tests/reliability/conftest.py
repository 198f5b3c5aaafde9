import pytest

from testbed.rig import Rig


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path / "workspace") as rig:
        yield rig


@pytest.fixture
def api(rig):
    return rig.api


@pytest.fixture
def experiment(rig):
    """Its baseline is fitted, and no worker is left running."""
    experiment = rig.api.experiment()
    rig.add_worker()
    rig.api.settle(experiment)
    rig.kill_workers()
    return experiment
