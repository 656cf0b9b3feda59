"""The commands, each loaded only when it is called."""

import atexit
import gc
import io
import logging
import os
import sys
import traceback
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from restart_dask import __version__
from restart_dask.cli import status
from restart_dask.model.errors import InputError, some_of

COMMANDS = {
    "forecast": "When does the batch end, what is critical, and which SLAs break?",
    "what-if": "What does this change do?",
    "if-what": "What is the cheapest set of changes that reaches a goal?",
    "restarts": "When should a try be killed and restarted, if at all?",
    "profile": "What is normal for each job, and what has changed?",
    "explain": "Why did that night end when it did?",
    "backtest": "How good would the forecasts have been on past nights?",
    "watch": "Follow tonight, and raise alerts while there is time to act.",
    "run": "Run the batch on Dask, with restart policies.",
    "status": "How does a live or ended run stand, and why does each job wait?",
    "job": "Hold, release, start, skip, kill or rerun one job of a live run.",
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
    default_parameter=Parameter(negative=()),
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)
for position, (name, summary) in enumerate(COMMANDS.items()):
    function = {"import": "import_batch", "exec": "execute"}.get(name, name.replace("-", "_"))
    app.command(f"restart_dask.cli.commands:{function}", name=name, help=summary, sort_key=position)


def _run(tokens: list[str]) -> int:
    try:
        command, given, _ = app.parse_args(tokens)
    except UnusedCliTokensError as error:
        raise InputError(
            f"unexpected {some_of(error.unused_tokens or ())}: keep the batch's files together, "
            "and repeat an option such as --history for each of its values"
        ) from None
    return command(*given.args, **given.kwargs) or 0


def _set_up_process() -> None:
    # A command makes millions of objects and few cycles: collect seldom, and not at all at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout = sys.stdout or io.StringIO()  # There is none after ``>&-``.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("restart_dask.model.compiled")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]


def _drop_output() -> None:
    """Python would try to write it again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> NoReturn:
    _set_up_process()
    outcome = status.NO_ANSWER
    try:
        ended = _run(sys.argv[1:])
        sys.stdout.flush()
        outcome = ended
    except (InputError, CycloptsError) as error:
        status.complain(str(error))
    except MemoryError:
        status.complain("out of memory: use fewer --nights, less history, or a larger machine")
    except KeyboardInterrupt:
        # A thread may be inside HiGHS or a kernel, where an orderly exit would abort the process.
        sys.stdout.flush()
        os._exit(status.INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        _drop_output()
        outcome = status.OUTPUT_CLOSED
    except OSError as error:
        _drop_output()
        status.complain(f"the answer was not written: {error}")
    except Exception:
        traceback.print_exc()
        outcome = status.INTERNAL_ERROR
    sys.exit(outcome)
