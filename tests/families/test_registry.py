"""A family is one class and one trainer. All other code asks the registry."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from lastlook.families.network import NetworkSettings
from lastlook.families.registry import FAMILIES, trained_families
from lastlook.protocol.fields import setting
from lastlook_worker.engine.registry import TRAINERS
from testbed.rig import working_rig
from testbed.server import Server, make_table

ROOT = Path(__file__).parents[2]
WITH_NEIGHBOURS = [sys.executable, "-m", "tests.families.neighbours"]


def home_of(kind):
    """A class's module, or the whole of a package that is named for the family."""
    path = Path(sys.modules[kind.__module__].__file__)
    return path.parent if path.stem == "trainer" else path


@pytest.mark.parametrize("family", trained_families().values(), ids=trained_families())
def test_only_its_own_modules_and_the_samples_name_a_family(family):
    kinds = type(family), family.settings, type(TRAINERS[family.settings])
    modules = "|".join(re.escape(kind.__module__) for kind in kinds)
    quoted = rf"""["'`]({family.name}|{family.label})["'`]"""
    naming = re.compile(rf"{quoted}|\b({family.settings.__name__}|{kinds[2].__name__}|{modules})\b")
    sources = [
        path
        for folder in ("app", "worker", "templates", "static")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".html", ".js") and path.name not in ("registry.py", "samples.py")
    ]
    found = {path for path in sources if naming.search(path.read_text())}
    own = {path for path in found if any(path.is_relative_to(home_of(kind)) for kind in kinds)}
    assert own and found - own == set()


def test_a_new_setting_keeps_fits_apart_unless_it_is_declared_per_fit():
    class Extended(NetworkSettings):
        warm_up: int = setting(0, "Warm-up", "")
        noise: float = setting(0.0, "Noise", "", per_fit=True)

    class Family(type(FAMILIES["mlp"])):
        settings = Extended

    key = Family().stack_key
    assert key(Extended(noise=0.5)) == key(Extended()) != key(Extended(warm_up=5))


def test_a_new_family_joins_an_experiment_that_is_older(tmp_path):
    with working_rig(tmp_path) as server:
        experiment = server.api.experiment()
        server.api.settle(experiment)
    path, work = f"/experiments/{experiment['id']}", [*WITH_NEIGHBOURS, "--home", tmp_path, "--name", "knn"]
    with (
        Server(tmp_path, workers=0, command=WITH_NEIGHBOURS, cwd=ROOT) as server,
        subprocess.Popen(work, stdin=subprocess.PIPE, cwd=ROOT),
    ):
        api = server.api
        run = api.train(experiment, model="knn", k=9, seeds=3)
        assert (run["status"], run["seeds"], run["iterative"]) == ("finished", [0], False)
        assert run["score"] < experiment["floor"]
        [listed] = api.read(f"{path}/runs", model="knn")["items"]
        assert listed["rank"] == 1 + (run["score"] > api.read(f"/runs/{experiment['baseline_id']}")["score"])

        budget = api.submit(f"{path}/budgets", model="knn", fits=300, reason="More")[-1]
        assert (budget["spent"], [entry["fits"] for entry in budget["history"]]) == (1, [200, 300])
        for page in (path, f"{path}/launch?model=knn", f"/runs/{run['id']}", f"{path}/final"):
            assert "Neighbours" in httpx.get(server.url + page, trust_env=False).raise_for_status().text

        final = api.unlock(experiment, run, refit=True)
        assert (
            final["results"][0]["model"] == "knn"
            and final["results"][0]["metrics"]["accuracy"]["value"] > 0.7
        )
        new = make_table(100)
        assert (api.predict(f"{path}/final", new)["prediction"] == new["y"]).mean() > 0.7
        assert (
            "nearest neighbours (class weights none, neighbours 9)"
            in api.read(f"{path}/report.json")["methods"]
        )
        assert api.get(f"{path}/final/bundle").is_success
