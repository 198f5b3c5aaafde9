"""The model families, and the types that stand for any of them."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, Field, GetPydanticSchema

from lastlook.families.blend import Blend
from lastlook.families.boosting import Boosting
from lastlook.families.family import Family
from lastlook.families.forest import Forest
from lastlook.families.linear import Linear
from lastlook.families.network import Network
from lastlook.families.outside import Loop, Outside
from lastlook.protocol.fields import one_of
from lastlook.protocol.preprocessing import Encoding
from lastlook.protocol.settings import Settings

DEFAULT_FAMILY: Family[Any] = Network()
BASELINE_FAMILY: Family[Any] = Linear()
FAMILIES: dict[str, Family[Any]] = {
    family.name: family
    for family in (DEFAULT_FAMILY, BASELINE_FAMILY, Boosting(), Forest(), Blend(), Outside(), Loop())
}


def trained_families() -> dict[str, Family[Any]]:
    return {name: family for name, family in FAMILIES.items() if family.trained}


def family_of(settings: Settings) -> Family[Any]:
    return FAMILIES[settings.model]


def encoding_of(settings: Settings) -> Encoding:
    return family_of(settings).encoding(settings)


def any_family(
    model_of: Callable[[Family[Any]], type[BaseModel]], among: Callable[[], dict[str, Family[Any]]]
) -> GetPydanticSchema:
    """Marks a field as the union of one model for each family, told apart by `model`."""

    def union() -> Any:
        return Annotated[reduce(or_, map(model_of, among().values())), Field(discriminator="model")]

    return GetPydanticSchema(lambda _, handler: handler.generate_schema(union()))


FamilyName: TypeAlias = Annotated[str, one_of(FAMILIES.keys)]
TrainedName: TypeAlias = Annotated[str, one_of(trained_families)]
AnySettings: TypeAlias = Annotated[Settings, any_family(lambda family: family.settings, FAMILIES.copy)]
