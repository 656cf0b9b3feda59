"""The command that a job runs, with the ``%%`` variables that the export settles."""

import re

from restart_dask.formats.controlm.items import Item
from restart_dask.formats.estate.commands import check_variables

_VARIABLE = re.compile(r"%%(\w+)\b(?!\.)")
"""A dot after a variable joins it to what follows, by rules that are not followed here."""
_LONGEST_VALUE = 4000
"""Characters, as in Control-M. It also bounds variables that double each other."""


def settle_command(item: Item) -> None:
    entry = item.entry
    entry.user = next((each.entry.user for each in reversed(item.lineage) if each.entry.user), None)
    if entry.kind != "work" or not entry.command:
        return
    values: dict[str, str] = {"JOBNAME": item.title}
    for name, value in (pair for each in item.lineage for pair in each.variables.items()):
        if len(value := _substituted(value, values)) <= _LONGEST_VALUE:
            values[name] = value
    entry.command = _substituted(entry.command, values)
    unsettled = dict.fromkeys(re.findall(r"%%[^\s'\"/]*", entry.command))
    entry.unsupported += (f"the variable {name:.60}" for name in unsettled)
    entry.unsupported += (f"%%{name}" for name in ("PRECMD", "POSTCMD") if values.get(name))
    check_variables(entry)


def parameters(item: Item) -> list[str]:
    """A script's arguments, which XML gives as the variables ``PARM1``, ``PARM2``..."""
    numbered = filter(None, (re.fullmatch(r"PARM(\d{1,3})", name) for name in item.variables))
    return [f"%%{name[0]}" for name in sorted(numbered, key=lambda name: int(name[1]))]


def _substituted(text: str, values: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda variable: values.get(variable[1], variable[0]), text)
