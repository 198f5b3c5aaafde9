"""A weighted mean of other runs. It has no trainer: its models are its members'."""

from typing import Literal

from lastlook.families.family import Family, Shape
from lastlook.protocol.fields import setting
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Task

MAX_MEMBERS = 100


class BlendSettings(Settings):
    """A weighted mean of other runs' predictions, with weights chosen on their validation predictions."""

    model: Literal["blend"] = "blend"
    members: list[int] = setting(..., "Members", "The ids of the runs that may get a weight.")

    @classmethod
    def names_for(cls, task: Task) -> list[str]:
        return ["members"]


class Blend(Family[BlendSettings]):
    settings, label, complexity = BlendSettings, "Blend", 4
    trained = seeded = False

    def checkpoint_bytes(self, settings: BlendSettings, shape: Shape) -> int:
        return 0

    def working_bytes(self, settings: BlendSettings, shape: Shape) -> int:
        return 8 * shape.rows * max(1, shape.classes) * len(settings.members)

    def method(self, task: Task) -> str:
        return "a blend"
