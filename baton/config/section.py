"""What every group of settings is made of."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")
MAY_CHANGE = "may change on resuming"

Fraction = Annotated[float, Field(ge=0, le=1)]
Adjustable = Annotated[T, MAY_CHANGE]
"""A setting that may change when a run resumes. A change to any other is refused."""


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else [] if value is None else value


Names = Annotated[list[str], BeforeValidator(_listed)]
"""A list, which may be written as one name or as null."""


class Section(BaseModel):
    """A group of settings, frozen. The string under a field is its description."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
