"""What a job waits for: jobs by name, and groups of them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, TypeAlias

from pydantic import Discriminator, Field, Tag

from restart_dask.model.part import Name, Part, Several


class AnyOf(Part):
    """Met when the first of its members is."""

    any: Annotated[Several["Dependency"], Field(min_length=1)]


class AllOf(Part):
    """Met when the last of its members is. Useful inside an `AnyOf`."""

    all: Annotated[Several["Dependency"], Field(min_length=1)]


def _form(written: object) -> str:
    if isinstance(written, dict):
        return "<all>" if any(str(key).casefold() == "all" for key in written) else "<any>"
    return "<any>" if type(written) is AnyOf else "<all>" if type(written) is AllOf else "<job>"


Dependency: TypeAlias = Annotated[
    Annotated[Name, Tag("<job>")] | Annotated[AnyOf, Tag("<any>")] | Annotated[AllOf, Tag("<all>")],
    Discriminator(_form),
]


def members(group: AnyOf | AllOf) -> tuple[Dependency, ...]:
    return group.any if isinstance(group, AnyOf) else group.all


def names_in(dependencies: Iterable[Dependency]) -> Iterator[str]:
    """Every job that is named, at any depth."""
    for dependency in dependencies:
        if isinstance(dependency, str):
            yield dependency
        else:
            yield from names_in(members(dependency))


class Bypass:
    """Rewrites dependencies so that they go around the jobs that are `gone`."""

    def __init__(self, gone: Mapping[str, tuple[Dependency, ...]]) -> None:
        self._gone = gone
        self._groups: dict[AnyOf, tuple[Dependency, ...]] = {}

    def __call__(self, after: Iterable[Dependency]) -> tuple[Dependency, ...]:
        """`after`, with each job that is gone replaced by what that job waited for."""
        kept: dict[Dependency, None] = {}
        seen: set[Dependency] = set()
        pending = list(after)[::-1]
        while pending:
            dependency = pending.pop()
            if dependency in seen:
                continue
            seen.add(dependency)
            if isinstance(dependency, AnyOf):
                if dependency not in self._groups:
                    self._groups[dependency] = self._first_of(dependency.any)
                kept.update(dict.fromkeys(self._groups[dependency]))
            elif isinstance(dependency, AllOf):
                pending.extend(reversed(dependency.all))
            elif dependency in self._gone:
                pending.extend(reversed(self._gone[dependency]))
            else:
                kept[dependency] = None
        return tuple(kept)

    def _first_of(self, group: tuple[Dependency, ...]) -> tuple[Dependency, ...]:
        """A job that is gone leaves the group. A group that loses all is passed through."""
        staying = [member for member in group if not self._gone.keys() >= {*names_in([member])}]
        ways = list(dict.fromkeys(self([member]) for member in staying or group))
        if len(ways) == 1 or not all(ways):
            return min(ways, key=len)
        return (AnyOf(any=tuple(way[0] if len(way) == 1 else AllOf(all=way) for way in ways)),)
