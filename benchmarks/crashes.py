"""Random kills under mixed work, and how long recovery and Stop take."""

import argparse
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from testbed.crashes import crash_test
from testbed.rig import have_ended, wait_for_progress
from testbed.server import ENDLESS, Server, make_table, wait_for


def recovery_times(home, repeats):
    """With `lastlook serve` and one worker, imports included: from the kill to the next committed epoch."""
    server = Server(home)
    try:
        run = server.api.launch(server.api.experiment(), **ENDLESS)
        wait_for_progress(server.api, run)
        for victim in ["worker", "server", "server and worker"] * repeats:
            time.sleep(2)
            [worker], started = server.workers(), time.monotonic()
            if "server" in victim:
                server.process.kill()
            if "worker" in victim:
                worker.kill()
            if "server" in victim:
                server.close()
                server = Server(home)
            # What the old worker commits as it leaves does not count.
            wait_for(partial(have_ended, [worker]))
            wait_for_progress(server.api, run)
            yield f"Training again after a kill of the {victim}", time.monotonic() - started
    finally:
        server.close()


def stop_times(home, repeats):
    """On 100,000 rows, two seconds into the run: from the request to the status `stopped`."""
    slow = {
        "a network with an epoch of many minutes": {"model": "mlp", "hidden": [1024, 1024], "batch_size": 1},
        "boosting with 1,024 leaves": {"model": "boosting", "max_leaves": 1024, "patience": None},
    }
    with Server(home) as server:
        api = server.api
        experiment = api.experiment(make_table(100_000))
        api.settle(experiment)
        for what, settings in list(slow.items()) * repeats:
            run = api.launch(experiment, **settings, seeds=1)
            time.sleep(2)
            started = time.monotonic()
            api.submit(f"/runs/{run['id']}/stop")
            assert api.finished(run["id"])["status"] == "stopped"
            yield f"Stop of {what}", time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="0 leaves the crash test out.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3, help="Of each timing. 0 leaves them out.")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder, faults = Path(name), []
        if options.repeats:
            times = [
                *recovery_times(folder / "a", options.repeats),
                *stop_times(folder / "b", options.repeats),
            ]
            print("| Wait | Median | Longest |\n|---|---|---|")
            for wait in dict(times):
                seconds = [each for its, each in times if its == wait]
                print(f"| {wait} | {median(seconds):.2f} s | {max(seconds):.2f} s |")
        if options.kills:
            tally, faults = crash_test(folder, options.kills, options.seed)
            print("\n| Crash test | Count |\n|---|---|")
            for what, count in (*sorted(tally.items()), ("Faults", len(faults))):
                print(f"| {what} | {count:,} |")
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
