import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from restart_dask.views.escaping import printable

NOT_SUPERVISED = 125
"""As `timeout` and `env` say that they, and not the command, failed."""


def command(
    *arguments: Annotated[str, Parameter(name="COMMAND")],
    restart_after: str = "",
    retries: int = 0,
    grace: str = "1s",
    state: Path | None = None,
    job: str | None = None,
) -> int:
    """Run one command under a restart policy, and pass on its output, signals and exit status.

    Parameters
    ----------
    arguments
        The command and its arguments, after --. It must be safe to kill and run again.
    restart_after
        The limit of each try but the last, as 70m,80m; or auto, to learn them from --state.
    retries
        How often to try again after a failure.
    grace
        The time from TERM to KILL.
    state
        The folder of a journal in which to record the tries.
    job
        The command's name in the journal. By default the whole command line.
    """
    from restart_dask.api.exec import execute

    try:
        return execute(
            arguments,
            restart_after=restart_after,
            retries=retries,
            grace=grace,
            state=state,
            job=job,
        ).exit_status
    except OSError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return NOT_SUPERVISED
