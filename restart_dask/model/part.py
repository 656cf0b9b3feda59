"""What all parts of a batch file share: strict keys, merging, and the field types."""

import datetime as dt
from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainValidator

from restart_dask.model.clock import parse_date, parse_time
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.units import format_duration, parse_duration, parse_fraction


class Part(BaseModel):
    """A frozen mapping of a batch file. It remembers which keys were written."""

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, written: Any) -> Any:
        """Accept ``End-By`` for ``end_by``, and let null reset a key to its default."""
        fields = cls.__pydantic_fields__
        if type(written) is not dict or (
            written.keys() <= fields.keys() and None not in written.values()
        ):
            return written
        tidy = {}
        for key, value in written.items():
            name = str(key).strip().casefold().replace("-", "_").replace(" ", "_")
            if name not in fields:
                hint = did_you_mean(name, fields) or f"; the keys here are {', '.join(fields)}"
                raise InputError(f"unknown key '{key}'{hint}", keys=(key,))
            if name in tidy:
                raise InputError(f"duplicate key '{key}'", keys=(key,))
            resets = value is None and not fields[name].is_required()
            tidy[name] = fields[name].get_default(call_default_factory=True) if resets else value
        return tidy

    def merged(self, later: Self) -> Self:
        """This part, with each key that `later` sets replaced."""
        return self.model_copy(update={key: getattr(later, key) for key in later.model_fields_set})


_SINGLE = (str, int, float, dict, dt.date, BaseModel)


def _listed(value: object) -> object:
    return value if type(value) in (list, tuple) or not isinstance(value, _SINGLE) else [value]


def checked_by(parse: Callable[[str], object]) -> AfterValidator:
    """For text that must parse, and is kept as it is written."""
    return AfterValidator(lambda text: (parse(text), text)[1])


def _date(value: object) -> dt.date:
    return parse_date(value if isinstance(value, dt.date) else str(value))


def _readable(seconds: float) -> str | float:
    text = format_duration(seconds)
    return text if parse_duration(text) == seconds else seconds


_T = TypeVar("_T")
_NUMBER_OR_TEXT = pydantic.WithJsonSchema({"type": ["number", "string"], "minimum": 0})

Several = Annotated[tuple[_T, ...], BeforeValidator(_listed)]
"""A list, of which a single item may be written without brackets."""

_AS_TEXT = pydantic.PlainSerializer(_readable, when_used="json")

Duration = Annotated[float, PlainValidator(parse_duration), _AS_TEXT, _NUMBER_OR_TEXT]
Fraction = Annotated[float, PlainValidator(parse_fraction), _NUMBER_OR_TEXT]
Time = Annotated[str, checked_by(parse_time)]
Date = Annotated[dt.date, BeforeValidator(_date)]
Name = Annotated[str, Field(min_length=1)]
Positive = Annotated[float, Field(gt=0, le=1e9)]
Count = Annotated[int, Field(ge=1, le=10**9)]
