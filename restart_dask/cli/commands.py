"""What the command line adds to each function: its output, and its exit status."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import restart_dask
from restart_dask.cli.flags import Handler, as_command
from restart_dask.cli.output import Printing, Reporting
from restart_dask.cli.status import INTERRUPTED, NOT_MET, NOT_SUPERVISED, complain
from restart_dask.model.options import option_group

if TYPE_CHECKING:
    from restart_dask import Alert, Forecast, IfWhat, Run, WhatIf


@option_group
class _NoOptions:
    pass


@option_group
class _Checking(Reporting):
    """Output.

    Parameters
    ----------
    check
        Exit with status 1 if an SLA is at risk.
    """

    check: bool = False


@option_group
class _Commenting(Reporting):
    """Output.

    Parameters
    ----------
    quiet
        Print no line for each try.
    """

    quiet: bool = False


@option_group
class _Alerting:
    """Output.

    Parameters
    ----------
    json
        Print each alert as one line of JSON.
    """

    json: bool = False


def _answer(call: "partial[Any]", output: Printing) -> int:
    output.check_files(call)
    output.show(call())
    return 0


def _forecast(call: "partial[Forecast]", output: _Checking) -> int:
    output.check_files(call)
    return NOT_MET if output.show(call()).at_risk and output.check else 0


def _what_if(call: "partial[WhatIf]", output: _Checking) -> int:
    output.check_files(call)
    return NOT_MET if output.show(call()).after.at_risk and output.check else 0


def _if_what(call: "partial[IfWhat]", output: Reporting) -> int:
    from restart_dask.views.terminal.progress import announce, showing_progress

    output.check_files(call)
    with showing_progress() as progress:
        answer = call(progress=progress, announce=announce)
    return 0 if output.show(answer).reached else NOT_MET


def _run(call: "partial[Run]", output: _Commenting) -> int:
    from restart_dask.views.terminal.commentary import Commentary

    output.check_files(call)
    result = call(observer=(commentary := Commentary(sys.stderr, quiet=output.quiet)))
    commentary.close(result)
    output.show(result)
    if result.succeeded or call.keywords.get("dry_run"):
        return 0
    return INTERRUPTED if result.interrupted else NOT_MET


def _watch(call: "partial[Any]", output: _Alerting) -> int:
    from restart_dask.views.escaping import printable

    def show(alert: "Alert") -> None:
        text = (
            json.dumps(alert.to_json()) if output.json else printable(f"{alert.time} {alert.text}")
        )
        print(text, flush=True)

    call(observer=show, announce=lambda address: print(f"Live page: {address}", file=sys.stderr))
    return 0


def _exec(call: "partial[Any]", _: _NoOptions) -> int:
    try:
        return int(call().exit_status)
    except BrokenPipeError:
        raise
    except OSError as error:
        complain(str(error))
        return NOT_SUPERVISED


def _example(call: "partial[Any]", _: _NoOptions) -> int:
    print(*call(), sep="\n")
    return 0


def schema() -> None:
    """Print the JSON Schema of the batch file, for an editor or a validator."""
    from restart_dask.formats.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


_HANDLERS: dict[str, tuple[Handler, type]] = {
    "forecast": (_forecast, _Checking),
    "what_if": (_what_if, _Checking),
    "if_what": (_if_what, Reporting),
    "run": (_run, _Commenting),
    "watch": (_watch, _Alerting),
    "status": (_answer, Printing),
    "job": (_answer, Printing),
    "execute": (_exec, _NoOptions),
    "certificates": (_answer, Printing),
    "example": (_example, _NoOptions),
}
"""By the function's name. Any other prints its result, and can write a report."""


def __getattr__(name: str) -> Callable[..., int]:
    """The command for a public function, made when called for, since that loads the function."""
    if name not in dir(restart_dask):
        raise AttributeError(name)
    return as_command(getattr(restart_dask, name), *_HANDLERS.get(name, (_answer, Reporting)))
