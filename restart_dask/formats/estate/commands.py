"""What a shell command expects of the environment that its scheduler gave it."""

import math
import re

from restart_dask.formats.estate.definitions import JobDefinition

EXIT_CODES = range(256)

_ALWAYS_SET = frozenset({"HOME", "PATH", "PWD", "LOGNAME"})
"""Under cron too. ``/bin/sh`` need not know ``$HOSTNAME`` or ``$RANDOM``."""
_LITERAL = re.compile(r"""\\.|("(?:[^"\\]|\\.)*"|(?:\s-\w*c|\beval)\s+'[^']*')|'[^']*'""")
"""What no shell expands. The group is what one does: double quotes, and the text of ``sh -c``."""
_USED = re.compile(r"(?<![$%])\$(?:\{(?!\w+:?[-=?]))?([A-Za-z_]\w*)")
_ASSIGNED = re.compile(
    r"""(?: ^ | [;&|('"\n] | \b(?:do|then|export)\b ) [ \t]*
        (\w+) = (?: "[^"]*" | `[^`]*` | \$\([^)]*\) | [^\s;&|('"`] )*+ \s* (?= [;&\n] )
      | \b (?: for | read (?:\s+-r)? ) \s+ (\w+)""",
    re.VERBOSE,
)
"""A statement that sets a variable. ``A=1 job $A`` and ``job A=$A`` set none."""


def check_variables(job: JobDefinition) -> None:
    """Keep `run` from turning ``$STAGE/tmp`` into ``/tmp``: the agent's profile is not there."""
    if job.command and "$" in job.command:
        text = _LITERAL.sub(r"\1", job.command)
        set_from = dict.fromkeys((*_ALWAYS_SET, *job.env), 0)
        for statement in _ASSIGNED.finditer(text):
            set_from.setdefault(statement[1] or statement[2], statement.end())
        unset = (it[1] for it in _USED.finditer(text) if it.start() < set_from.get(it[1], math.inf))
        for name in dict.fromkeys(unset):
            job.unrunnable.append(f"${name} in the command, which the export does not set")
