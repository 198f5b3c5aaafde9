"""Each model family's trainer."""

from typing import Any

from lastlook.families.boosting import BoostingSettings
from lastlook.families.forest import ForestSettings
from lastlook.families.linear import LinearSettings
from lastlook.families.network import NetworkSettings
from lastlook.protocol.settings import Settings
from lastlook_worker.engine.linear import LinearTrainer
from lastlook_worker.engine.network.trainer import NetworkTrainer
from lastlook_worker.engine.trainer import Trainer
from lastlook_worker.engine.trees.boosting import BoostingTrainer
from lastlook_worker.engine.trees.forest import ForestTrainer

TRAINERS: dict[type[Settings], Trainer[Any]] = {
    NetworkSettings: NetworkTrainer(),
    LinearSettings: LinearTrainer(),
    BoostingSettings: BoostingTrainer(),
    ForestSettings: ForestTrainer(),
}
