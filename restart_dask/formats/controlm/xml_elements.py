"""XML elements that keep their lines. Entities and deep nesting are refused."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat

from restart_dask.formats.files import check_size
from restart_dask.formats.source import Place
from restart_dask.model.errors import InputError
from restart_dask.model.overlay import DEEPEST_NESTING, TOO_DEEP

_LARGEST_EXPORT = 256 * 2**20
"""Bytes: some hundred thousand jobs, and about 3 GB of memory."""
_ROOTS = ("DEFTABLE", "DEFJOB", "DEFCAL", "WORKSPACE")


@dataclass(slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    place: Place
    children: list["Element"]

    def get(self, key: str, *others: str) -> str:
        """The first of the attributes that has a value."""
        if value := self.attributes.get(key):
            return value.strip()
        return self.get(*others) if others else ""

    def is_on(self, key: str) -> bool:
        return self.get(key).upper() not in ("", "0", "N", "NO", "FALSE")

    def words(self, key: str) -> tuple[str, ...]:
        return tuple(self.get(key).lower().replace(",", " ").split())


def parse(path: str, take: Callable[[Element], None]) -> None:
    """Hand over each child of the root as it closes, so that only one is ever in memory."""
    check_size(Path(path).stat().st_size, _LARGEST_EXPORT)
    parser = expat.ParserCreate()
    open_elements: list[Element] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        line = parser.CurrentLineNumber
        if not open_elements and tag not in _ROOTS:
            raise InputError(f"this is no Control-M export: <{tag}> is not <DEFTABLE>", line=line)
        if len(open_elements) == DEEPEST_NESTING:
            raise InputError(TOO_DEEP, line=line)
        open_elements.append(Element(tag, attributes, Place(path, line), []))

    def end(_: str) -> None:
        element = open_elements.pop()
        if len(open_elements) == 1:
            take(element)
        elif open_elements:
            open_elements[-1].children.append(element)

    def refuse_entity(name: str, *_: object) -> None:
        cause = f"XML entities such as '{name}' are not read, and no export has them"
        raise InputError(cause, line=parser.CurrentLineNumber)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        with Path(path).open("rb") as file:
            parser.ParseFile(file)
    except expat.ExpatError as error:
        problem = expat.ErrorString(error.code)
        is_cut = problem.startswith(("no element", "unclosed"))
        cause = f"not valid XML: {problem}{'; is the file cut short?' * is_cut}"
        raise InputError(cause, line=error.lineno) from None
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(f"not valid XML: {error}; save it as UTF-8", line=1) from None
