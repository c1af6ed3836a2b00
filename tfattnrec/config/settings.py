"""The base of every group of settings and of models' options, and their common types."""

import copy
import os
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from tfattnrec.errors import InputError, suggest

Location = Annotated[
    str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)
]
S = TypeVar("S", bound="Settings")

COMMA_SEPARATED = BeforeValidator(
    lambda value: (
        [part.strip() for part in str(value).split(",")] if isinstance(value, int | str) else value
    )
)
Names = Annotated[tuple[str, ...], COMMA_SEPARATED]


class Settings(BaseModel):
    """Frozen values, with unknown keys refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def option(cls, name: str, default: Any) -> Any:
        """For a subclass: one of these settings with another default."""
        field = copy.copy(cls.model_fields[name])
        field.default = default
        return field

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any]) -> S:
        """Check the values, and report the first mistake as an `InputError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                hint = suggest(key, cls.model_fields) if len(first["loc"]) == 1 else ""
                raise InputError(f"Unknown setting {key!r}. {hint}".strip()) from None
            problem = first["msg"].removeprefix("Value error, ")
            raise InputError(f"Setting {key!r} is {first['input']!r:.200}: {problem}.") from None
