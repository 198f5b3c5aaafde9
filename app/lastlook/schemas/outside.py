"""What a script that trains outside Lastlook sends, and is told."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from lastlook.families.outside import LoopSettings, OutsideSettings
from lastlook.protocol.fields import Strict
from lastlook.protocol.settings import MAX_EPOCHS
from lastlook.schemas.requests import Id, Launch


class OutsideRequest(Launch):
    settings: Annotated[OutsideSettings | LoopSettings, Field(discriminator="model")]


class Epoch(Strict):
    """`prediction` is for the fold's validation rows in ascending order, and null if it is not finite."""

    train_loss: float | None = None
    prediction: list[float] | list[list[float]] | None


class FitReport(Strict):
    """Epochs that the server has already are skipped, so a report can be sent again. An estimator has one."""

    fit_id: Id
    first_epoch: int = Field(1, ge=1, le=MAX_EPOCHS + 1)
    epochs: list[Epoch] = Field([])
    seconds: float = Field(0.0, ge=0, le=1e9)
    ending: Literal["done", "stopped"] | None = Field(None, description="Where the rule has not ended it.")


class ScriptReport(Strict):
    """An empty one says that the script is alive, and is due every second."""

    fits: list[FitReport] = Field([])
    error: str | None = Field(None, min_length=1, max_length=2000, description="Why the script gave up.")


class ScriptOrders(BaseModel):
    stop: bool
