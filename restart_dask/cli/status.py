"""Exit statuses, and the message that goes with a failure."""

import sys

NOT_MET = 1
"""An SLA is at risk, no plan reaches the goal, or a job failed. Never a failure of our own."""
NO_ANSWER = 2
INTERNAL_ERROR = 70
NOT_SUPERVISED = 125
"""As `timeout` and `env` say that they, and not the command, failed."""
INTERRUPTED = 130
OUTPUT_CLOSED = 141


def complain(message: str) -> None:
    from restart_dask.formats.locations import without_passwords
    from restart_dask.views.escaping import printable

    print(f"error: {printable(without_passwords(message, sys.argv[1:]))}", file=sys.stderr)
