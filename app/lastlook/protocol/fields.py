"""How a setting is declared, once. Forms, API, command line and reference page are made from that."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema

from lastlook.protocol.task import Task


class Strict(BaseModel):
    """Refuses unknown names, so that a misspelt setting is never silently ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


def setting(
    default: Any,
    title: str,
    help: str,
    *,
    expert: bool = False,
    task: Task | None = None,
    per_fit: bool = False,
    **bounds: Any,
) -> Any:
    """A field with its line of help.

    Forms fold the `expert` ones away. One with a `task` has no effect in the other. Fits that train as one
    stack may differ only in settings that are `per_fit`, which their trainer must then read from each.
    """
    traits: dict[str, Any] = {"expert": expert, "task": task, "per_fit": per_fit}
    declared = {name: value for name, value in traits.items() if value}
    return Field(default, title=title, description=help, json_schema_extra=declared, **bounds)


def trait(model: type[BaseModel], name: str, trait: Literal["task", "per_fit"]) -> Any:
    declared = model.model_fields[name].json_schema_extra
    return declared.get(trait) if isinstance(declared, dict) else None


def one_of(names: Callable[[], Iterable[str]]) -> GetPydanticSchema:
    """Marks a string as a key of a registry, as that stands when a model with such a field is defined."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(Literal[tuple(names())]))
