"""The commands, each loaded only when it is called."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from restart_dask import __version__
from restart_dask.model.errors import InputError, some_of

BAD_INPUT = 2
INTERRUPTED = 130
OUTPUT_CLOSED = 141

COMMANDS = {
    "forecast": "When does the batch end, what is critical, and which SLAs break?",
    "what-if": "What does this change do?",
    "if-what": "What is the cheapest set of changes that reaches a goal?",
    "restarts": "When should a try be killed and restarted, if at all?",
    "profile": "What is normal for each job, and what has changed?",
    "explain": "Why did that night end when it did?",
    "backtest": "How good would the forecasts have been on past nights?",
    "run": "Run the batch on Dask, with restart policies.",
    "exec": "Run one command under a restart policy.",
    "import": "Write any readable source as a native batch file.",
    "certificates": "Make the TLS certificates of a cluster.",
    "schema": "Print the JSON Schema of the batch file.",
    "example": "Write a synthetic bank batch, with prices and history, to try things on.",
}

app = App(
    name="restart-dask",
    help="Get a nightly batch finished on time.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(
        negative=(), show_default=lambda value: str(value) if value else None
    ),
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)
for position, (name, summary) in enumerate(COMMANDS.items()):
    module = {"import": "importing"}.get(name, name.replace("-", "_"))
    app.command(f"restart_dask.cli.{module}:command", name=name, help=summary, sort_key=position)


def _run(tokens: list[str]) -> int:
    try:
        command, given, _ = app.parse_args(tokens)
    except UnusedCliTokensError as error:
        raise InputError(
            f"unexpected {some_of(error.unused_tokens or ())}: keep the batch's files together, "
            "and repeat an option such as --history for each of its values"
        ) from None
    if "shared" in given.arguments:
        from restart_dask.cli.output import check_report

        check_report(given.arguments)
    return command(*given.args, **given.kwargs) or 0


def _set_up_process() -> None:
    # A command makes millions of objects and few cycles: collect seldom, and not at all at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("restart_dask.model.compiled")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]


def main() -> NoReturn:
    _set_up_process()
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except (InputError, CycloptsError) as error:
        from restart_dask.formats.locations import without_passwords
        from restart_dask.views.escaping import printable

        print(f"error: {printable(without_passwords(str(error), sys.argv[1:]))}", file=sys.stderr)
        status = BAD_INPUT
    except KeyboardInterrupt:
        # A thread may be inside HiGHS or a kernel, where an orderly exit would abort the process.
        sys.stdout.flush()
        os._exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = OUTPUT_CLOSED
    sys.exit(status)
