"""The commands, each loaded only when it is called."""

import atexit
import gc
import os
import sys
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from restart_dask import __version__
from restart_dask.model.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130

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
    command, given, _ = app.parse_args(tokens)
    if "shared" in given.arguments:
        from restart_dask.cli.output import check_report

        check_report(given.arguments)
    return command(*given.args, **given.kwargs) or 0


def main() -> NoReturn:
    # A command makes millions of objects and few cycles: collect seldom, and not at all at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except (InputError, CycloptsError) as error:
        from restart_dask.views.escaping import printable

        print(f"error: {printable(str(error))}", file=sys.stderr)
        status = BAD_INPUT
    except KeyboardInterrupt:
        # A thread may be inside HiGHS or a kernel, where an orderly exit would abort the process.
        sys.stdout.flush()
        os._exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    sys.exit(status)
