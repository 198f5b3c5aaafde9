"""Logs to a peer through its own client. This runs in the peers' environment, without Lastlook."""

import math
import random
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import count

Losses = dict[str, float]

SECONDS_AN_EPOCH = 0.1
MOST_A_BATCH = 1000


def losses(epoch: int) -> Losses:
    return {name: 1 / math.sqrt(epoch) + random.random() / 10 for name in ("train_loss", "val_loss")}


def live_epochs() -> Iterator[Losses]:
    """Without end. Each is printed with the moment at which it finished."""
    for epoch in count(1):
        time.sleep(SECONDS_AN_EPOCH)
        print("epoch", epoch, time.time(), flush=True)
        yield losses(epoch)


def log_to_mlflow(project: str, settings: Losses, epochs: Iterable[Losses]) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient()
    found = client.get_experiment_by_name(project)
    run = client.create_run(found.experiment_id if found else client.create_experiment(project)).info.run_id
    client.log_batch(run, params=[Param(name, str(value)) for name, value in settings.items()])
    waiting = []
    for epoch, values in enumerate(epochs, 1):
        waiting += [Metric(name, value, int(1000 * time.time()), epoch) for name, value in values.items()]
        if project == "live" or len(waiting) == MOST_A_BATCH:
            client.log_batch(run, waiting)
            waiting = []
    client.log_batch(run, waiting)
    client.set_terminated(run)


def log_to_trackio(project: str, settings: Losses, epochs: Iterable[Losses]) -> None:
    import trackio

    trackio.init(project, config=settings, auto_log_cpu=False, auto_log_gpu=False, capture_console=False)
    for epoch, values in enumerate(epochs, 1):
        trackio.log(values, step=epoch)
    trackio.finish()


def main(peer: str, project: str, size: str = "0") -> None:
    random.seed(0)
    log = {"MLflow": log_to_mlflow, "Trackio": log_to_trackio}[peer]
    match project:
        case "many":
            for _ in range(int(size)):
                log(project, {"learning_rate": random.random(), "dropout": 0.1}, [losses(1)])
        case "long":
            log(project, {}, map(losses, range(1, int(size) + 1)))
        case "live":
            log(project, {}, live_epochs())


if __name__ == "__main__":
    main(*sys.argv[1:])
