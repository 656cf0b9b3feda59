"""A command's flags and help, derived from the options of its function."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from cyclopts import Group, Parameter

from restart_dask.model.options import PYTHON_ONLY, Flag, documented, given_type, with_parameters

_ARGUMENTS = Group("Input", sort_key=-1)
_CONTINUED_LINE = re.compile(r"(?m)(^    .*)\n    ")
_REQUIRED = inspect.Parameter.empty
_POSITIONAL, _KEYWORD = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.KEYWORD_ONLY


def as_command(function: Any, own: type) -> Callable[..., int]:
    """What cyclopts calls. It has the options of `function`, and then the command line's `own`."""
    own_names = {field.name for field in dataclasses.fields(own)}

    def command(*args: object, **given: object) -> int:
        mine = {name: given.pop(name) for name in own_names & given.keys()}
        return int(own(**mine)(partial(function, *args, **given)))

    groups = [*function.options.__mro__, *own.__mro__]
    first = next(iter(inspect.signature(function).parameters.values()))
    positional = first.name if first.kind != _KEYWORD else ""
    titles = dict.fromkeys(documented(group)[0] for group in groups)
    panels = {title: Group(title, sort_key=place) for place, title in enumerate(titles)}
    parameters = [
        parameter
        for group in groups
        for parameter in _parameters(group, panels[documented(group)[0]], positional)
    ]
    # A command may declare an option again, to give it another default.
    latest = {parameter.name: parameter for parameter in reversed(parameters)}
    parameters = sorted((it for it in parameters if latest[it.name] is it), key=lambda it: it.kind)
    summary = function.__doc__.partition("\n\n")[0]
    command.__doc__ = _CONTINUED_LINE.sub(r"\1 ", with_parameters(summary, function.options, own))
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    return command


def _parameters(options: type, panel: Group, positional: str) -> Iterator[inspect.Parameter]:
    """The fields that this class itself declares."""
    for name, annotation in inspect.get_annotations(options).items():
        flags = [it for it in getattr(annotation, "__metadata__", ()) if isinstance(it, Flag)]
        if PYTHON_ONLY in flags:
            continue
        default = getattr(options, name, _REQUIRED)
        is_positional = name == positional or (default is _REQUIRED and not flags)
        typed = _typed_as(given_type(annotation))
        spelling = Parameter(
            name=flags[0].names.split() if flags else None,
            group=_ARGUMENTS if is_positional else panel,
            show_default=str(default) if default and default is not _REQUIRED else False,
            # A time may be an offset such as -1h.
            allow_leading_hyphen=name in ("finish_by", "as_of"),
        )
        # Only what is typed is passed on, so that the function's own defaults apply.
        yield inspect.Parameter(
            name,
            _POSITIONAL if is_positional else _KEYWORD,
            default=default if default is _REQUIRED else None,
            annotation=Annotated[typed if default is _REQUIRED else typed | None, spelling],
        )


def _typed_as(annotation: Any) -> Any:
    """What can be typed of all that Python accepts: several texts, a text, or a plain value."""
    is_union = get_origin(annotation) in (Union, UnionType)
    members = [it for it in (get_args(annotation) if is_union else [annotation]) if it != NoneType]
    if any(get_origin(member) is Sequence for member in members):
        return list[str]
    if members[0] in (bool, int, float) or get_origin(members[0]) is Literal:
        return str if str in members else members[0]
    return str
