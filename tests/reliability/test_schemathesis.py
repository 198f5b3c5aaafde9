"""Generated requests, sound and unsound, get no 500 and no hang. LASTLOOK_FUZZ_EXAMPLES makes it longer."""

import os
from collections import defaultdict

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from testbed.server import QUICK, as_file, make_table

EXAMPLES = int(os.environ.get("LASTLOOK_FUZZ_EXAMPLES", "6"))


def real_ids(api):
    """Of a locked classification and an opened regression, each with every kind of run."""
    ids = defaultdict(list)
    for task in ("classification", "regression"):
        experiment = api.experiment(make_table(100, task, seed=0))
        search = api.submit(f"/experiments/{experiment['id']}/searches", settings={"max_epochs": 2}, seeds=1)
        runs = [api.train(experiment, **QUICK), api.train(experiment, model="boosting", max_epochs=3)]
        ids["runs"] += [experiment["baseline_id"], *(run["id"] for run in runs)]
        ids["datasets"].append(experiment["dataset_id"])
        ids["experiments"].append(experiment["id"])
        ids["searches"].append(search["id"])
    api.unlock(experiment, runs[0])
    later = api.upload(make_table(task=experiment["task"]))
    path = f"/experiments/{experiment['id']}/final/cohorts"
    ids["cohorts"] = [api.submit(path, dataset_id=later["id"], accept_reuse=True)["id"]]
    # The likeliest draw is the first, and an opened experiment has more to show.
    return {kind: its[::-1] for kind, its in ids.items()}


def aim(case, ids, draw):
    """Put real things in place of generated ones, or nearly every request would end at its first lookup."""
    if "{id}" in case.path:
        case.path_parameters = {"id": draw(st.sampled_from(ids[case.path.split("/")[2]]))}
    if "{key}" in case.path:
        case.path_parameters = {"key": draw(st.sampled_from([*ids["samples"], "unknown"]))}
    real = {
        "dataset_id": ids["datasets"],
        "run_id": ids["runs"],
        "baseline_id": ids["runs"],
        "search_id": ids["searches"],
        "runs": [ids["runs"][:2]],
        "target": ["y", "colour", "a"],
        "confirm": ["Trial"],
        "file": [as_file(make_table(30, seed=1))[1]],
    }
    for part in (case.body, case.query):
        for name in real if isinstance(part, dict) else ():
            if name in part and draw(st.integers(0, 3)) < 3:
                part[name] = draw(st.sampled_from(real[name]))


def test_generated_requests_get_no_500_and_no_hang(rig, api):
    rig.add_worker()
    ids = real_ids(api) | {"samples": [api.read("/samples")[0]["key"]]}
    schema = schemathesis.openapi.from_url(f"{rig.url}/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    statuses = defaultdict(list)

    def fuzz(operation, mode):
        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(generation_mode=mode), st.data())
        def send(case, data):
            aim(case, ids, data.draw)
            if case.path.endswith("/events"):
                # An experiment's stream never ends, so only its status is read.
                request = case.as_transport_kwargs(base_url=rig.url)
                with api.stream("GET", request["url"], params=request["params"]) as response:
                    status = response.status_code
            else:
                status = case.call(timeout=60).status_code
            statuses[operation.label].append(status)
            assert status < 500, case.as_curl_command()
            # Generated runs can be huge.
            for (id,) in rig.sql("SELECT id FROM runs WHERE status IN ('queued', 'running')"):
                api.post(f"/runs/{id}/stop")

        send()

    for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
        fuzz(operation, schemathesis.GenerationMode.POSITIVE)
        if operation.body or operation.query:
            fuzz(operation, schemathesis.GenerationMode.NEGATIVE)
    print(f"{sum(map(len, statuses.values()))} requests to {len(statuses)} operations")
    assert [label for label, seen in statuses.items() if set(seen) == {404}] == []
