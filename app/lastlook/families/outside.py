"""Models that are trained in a user's own process. Lastlook gets their predictions, and never their code."""

from typing import Any, Literal

from lastlook.families.family import Family, Shape
from lastlook.protocol.fields import setting
from lastlook.protocol.settings import Settings, StoppingSettings
from lastlook.protocol.task import Task


class Described(Settings):
    """What the user, or the client, says of a model. Lastlook cannot check it."""

    description: str = setting("", "Description", "What the model is, such as its class.", max_length=1000)
    parameters: str = setting("", "Parameters", "Its settings, as text.", max_length=20_000)
    packages: str = setting("", "Packages", "The packages that trained it, with versions.", max_length=1000)

    @classmethod
    def names_for(cls, task: Task) -> list[str]:
        return [name for name in super().names_for(task) if name != "class_weights"]


class OutsideSettings(Described):
    """A model that was fitted outside Lastlook, on each fold's training rows."""

    model: Literal["outside"] = "outside"


class LoopSettings(StoppingSettings, Described):
    """A training loop that runs outside Lastlook, and reports each epoch."""

    model: Literal["loop"] = "loop"


class Outside(Family[Any]):
    settings: type[Settings] = OutsideSettings
    label, complexity = "Outside model", 3
    trained, outside = False, True

    def checkpoint_bytes(self, settings: Described, shape: Shape) -> int:
        return 0

    def working_bytes(self, settings: Described, shape: Shape) -> int:
        return 0

    def method(self, task: Task) -> str:
        return "a model trained outside Lastlook"


class Loop(Outside):
    settings, label = LoopSettings, "Outside loop"
