"""Options, each declared once.

An option is a field of an `option_group`, and is explained in the ``Parameters`` section of that
class's docstring. Classes combine by inheritance. `takes` turns one into the signature and the
documentation of a public function, from which `cli` derives the command's flags and help.
"""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, cast, get_args, get_origin

from restart_dask.model.errors import InputError
from restart_dask.model.units import DurationLike

_P = ParamSpec("_P")
_Options = TypeVar("_Options")
_Result = TypeVar("_Result")
_Given = TypeVar("_Given")
_Value = TypeVar("_Value")

_PARAMETERS = "Parameters\n----------\n"
_RETURNS = "Returns\n-------\n"


@typing.dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def option_group(group: type[_Options]) -> type[_Options]:
    """Make a frozen, keyword-only dataclass.

    Type checkers are not told that it is frozen: mypy would then mistype inherited `Parsed` fields.
    """
    return dataclass(frozen=True, kw_only=True)(group)


class Parsed(Generic[_Given, _Value]):
    """A field that is given as people write it, and read as its parsed value.

    None is read as `unset`. `parse` must accept its own results, for `dataclasses.replace`.
    """

    def __init__(
        self, parse: Callable[[Any], _Value], default: object = None, unset: object = None
    ) -> None:
        self._parse, self._default, self._unset = parse, default, unset

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, options: object, owner: type) -> _Value:
        return cast("_Value", self._default if options is None else vars(options)[self._name])

    def __set__(self, options: object, given: _Given) -> None:
        value = self._unset if given is None else parsed(self._name, self._parse, given)
        vars(options)[self._name] = value


Seconds = Parsed[DurationLike, float]
OptionalSeconds = Parsed[DurationLike | None, float | None]
OptionalShare = Parsed[float | str | None, float | None]
NamedValues = Parsed[Mapping[str, Any] | Sequence[str] | None, dict[str, Any]]


@dataclass(frozen=True)
class Flag:
    """In `Annotated`: how the command line spells an option, where not by its name."""

    names: str


PYTHON_ONLY = Flag("")


def parsed(name: str, parse: Callable[[_Given], _Value], given: _Given | None) -> _Value | None:
    """Parse an option, if it was given, so that an error names it."""
    try:
        return None if given is None else parse(given)
    except InputError as error:
        raise InputError(f"--{name.replace('_', '-')}: {error.cause}") from None


def pairs(given: Mapping[str, Any] | Sequence[Any], example: str) -> list[tuple[Any, ...]]:
    """Names with their values, from a mapping, tuples, or texts like `example`: ``NAME=VALUE``."""
    each = [given] if isinstance(given, str) else given
    found = []
    for one in each.items() if isinstance(each, Mapping) else each:
        if isinstance(one, str) and "=" not in one:
            raise InputError(f"expected something like {example}, but found '{one}'")
        found.append(tuple(one.rsplit("=", 1) if isinstance(one, str) else one))
    return found


def named_values(example: str) -> NamedValues:
    """A field for a repeatable ``--option NAME=VALUE``, which is a mapping in Python."""
    return Parsed(lambda given: dict(pairs(given, example)), unset={})


def texts(given: str | Sequence[str]) -> tuple[str, ...]:
    """One text or several."""
    return (given,) if isinstance(given, str) else tuple(given)


def narrowed(options: object, group: Callable[..., _Options]) -> _Options:
    """One group of a command's options, without the files and clients that the others hold."""
    return group(**{name: getattr(options, name) for name in inspect.signature(group).parameters})


def given_type(annotation: Any) -> Any:
    """What a caller may pass for a field."""
    plain = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    return get_args(plain)[0] if get_origin(plain) is Parsed else plain


def documented(group: type) -> tuple[str, str]:
    """The title of a class of options, and the text of its own ``Parameters``."""
    title, _, parameters = inspect.cleandoc(group.__doc__ or "").partition(_PARAMETERS)
    return title.partition("\n")[0].removesuffix("."), parameters


def with_parameters(docstring: str, *classes: type) -> str:
    """The docstring with a ``Parameters`` section for all the fields of these classes."""
    groups = dict.fromkeys(group for options in classes for group in options.__mro__)
    parameters = "\n".join(filter(None, (documented(group)[1] for group in groups)))
    summary, returns, rest = inspect.cleandoc(docstring).partition(_RETURNS)
    return f"{summary.rstrip()}\n\n{_PARAMETERS}{parameters}\n\n{returns}{rest}"


def takes(
    options: Callable[_P, _Options],
) -> Callable[[Callable[[_Options], _Result]], Callable[_P, _Result]]:
    """Let a function of one object of `options` be called with that object's fields."""

    def decorate(function: Callable[[_Options], _Result]) -> Callable[_P, _Result]:
        @wraps(function)
        def public(*args: _P.args, **kwargs: _P.kwargs) -> _Result:
            return function(options(*args, **kwargs))

        fields = inspect.signature(options).parameters.values()
        signature = inspect.signature(function).replace(
            parameters=[it.replace(annotation=given_type(it.annotation)) for it in fields]
        )
        public.__doc__ = with_parameters(function.__doc__ or "", cast("type", options))
        vars(public).update(__signature__=signature, options=options)
        return public

    return decorate
