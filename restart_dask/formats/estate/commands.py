"""What a shell command expects of the environment that its scheduler gave it."""

import re

from restart_dask.formats.estate.entry import Entry

EXIT_CODES = range(256)

_ALWAYS_SET = frozenset({"HOME", "PATH", "PWD", "USER", "LOGNAME", "SHELL", "HOSTNAME", "RANDOM"})
_LITERAL = re.compile(r"""\\.|("(?:[^"\\]|\\.)*")|'[^']*'""")
_USED = re.compile(r"(?<![$%])\$(?:\{(?!\w+:?[-=?]))?([A-Za-z_]\w*)")
_ASSIGNED = re.compile(r"\b(\w+)=|\b(?:for|read(?: -r)?) +(\w+)")


def check_variables(entry: Entry) -> None:
    """Keep `run` from turning ``$STAGE/tmp`` into ``/tmp``: the agent's profile is not there."""
    if entry.command and "$" in entry.command:
        text = _LITERAL.sub(r"\1", entry.command)
        known = {*_ALWAYS_SET, *entry.env, *map("".join, _ASSIGNED.findall(text))}
        for name in dict.fromkeys(_USED.findall(text)):
            if name not in known:
                entry.unsupported.append(f"${name} in the command, which the export does not set")
