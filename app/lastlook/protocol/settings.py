"""The training settings that model families share. Each family declares its others in `families`."""

from typing import Literal

from lastlook.errors import LastlookError
from lastlook.protocol.fields import Strict, setting, trait
from lastlook.protocol.metrics import METRICS, MetricName, metrics_of
from lastlook.protocol.task import Task

MAX_EPOCHS = 100_000


class Settings(Strict):
    model: str
    class_weights: Literal["none", "balanced"] = setting(
        "none",
        "Class weights",
        "Balanced makes every class count equally in training. It shifts probabilities towards rare classes.",
        expert=True,
        task="classification",
        per_fit=True,
    )

    @classmethod
    def names_for(cls, task: Task) -> list[str]:
        """The settings that have an effect in a task."""
        return [n for n in cls.model_fields if n != "model" and trait(cls, n, "task") in (None, task)]

    def check(self, task: Task) -> None:
        """A setting that would do nothing is refused, lest it seem to have been tried."""
        fields, effective = type(self).model_fields, self.names_for(task)
        for name, value in self:
            if name not in ("model", *effective) and value != fields[name].default:
                raise LastlookError(f"{name} has no effect in {task}. Leave it out.", name)
            if not suits(value, task):
                choices = ", ".join(metrics_of(task))
                raise LastlookError(f"{value} does not suit {task}, whose metrics are {choices}.", name)


def suits(value: object, task: Task) -> bool:
    """False for a setting's value that names a metric of the other task."""
    return not (isinstance(value, str) and value in METRICS) or value in metrics_of(task)


class StoppingSettings(Settings):
    max_epochs: int = setting(
        200, "Most epochs", "An epoch is one pass over the training rows.", per_fit=True, ge=1, le=MAX_EPOCHS
    )
    patience: int | None = setting(
        16,
        "Patience",
        "Stop after this many epochs without improvement. Switch it off to watch overfitting.",
        per_fit=True,
        ge=1,
        le=MAX_EPOCHS,
    )
    min_delta: float = setting(
        1e-4,
        "Least improvement",
        "An epoch improves only if it beats the best so far by more than this.",
        expert=True,
        per_fit=True,
        ge=0,
        le=1e12,
    )

    @property
    def monitored_metric(self) -> MetricName | None:
        """What early stopping watches, if not the loss."""
        return None
