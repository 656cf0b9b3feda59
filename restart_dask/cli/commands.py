"""What the command line adds to each function: its output, and its exit status.

Each class holds the options of one kind of output. An object of it is called with the function,
whose arguments are bound already.
"""

import json
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import restart_dask
from restart_dask.cli.flags import as_command
from restart_dask.cli.status import INTERRUPTED, NOT_MET, NOT_SUPERVISED, complain
from restart_dask.model.options import option_group
from restart_dask.views.escaping import printable

if TYPE_CHECKING:
    from restart_dask import Alert, IfWhat, Run


@option_group
class _Printing:
    """Output.

    Parameters
    ----------
    json
        Print one JSON object and nothing else.
    """

    json: bool = False

    def __call__(self, call: "partial[Any]") -> int:
        """Call the function, show its result, and give the exit status."""
        self.show(call())
        return 0

    def show(self, result: Any) -> None:
        if self.json:
            print(json.dumps(result.to_json(), allow_nan=False))
        else:
            from restart_dask.views.terminal import show

            show(result)


@option_group
class _Reporting(_Printing):
    """Output.

    Parameters
    ----------
    report
        Also write a report, as one HTML file.
    """

    report: str | None = None

    def __call__(self, call: "partial[Any]") -> int:
        if self.report:
            from restart_dask.views.report.destination import check_destination

            # Before the work starts, which would otherwise be lost.
            check_destination(Path(self.report), _paths([*call.args, *call.keywords.values()]))
        result = self.compute(call)
        try:
            self.show(result)
        finally:
            if self.report:
                result.write_report(self.report)
        return self.exit_status(result)

    def compute(self, call: "partial[Any]") -> Any:
        return call()

    def exit_status(self, result: Any) -> int:
        return 0


def _paths(arguments: Iterable[object]) -> list[Path]:
    """Every argument that could name a file."""
    values = (it for given in arguments for it in (given if isinstance(given, list) else [given]))
    return [Path(it) for it in values if isinstance(it, str)]


@option_group
class _Forecasting(_Reporting):
    """Output.

    Parameters
    ----------
    check
        Exit with status 1 if an SLA is at risk.
    """

    check: bool = False

    def exit_status(self, result: Any) -> int:
        """A what-if is judged by its forecast after the change."""
        return NOT_MET if self.check and getattr(result, "after", result).at_risk else 0


class _Searching(_Reporting):
    def compute(self, call: "partial[IfWhat]") -> "IfWhat":
        from restart_dask.views.terminal.progress import showing_progress

        with showing_progress() as progress:
            return call(progress=progress, announce=partial(_announce, "Follow the search at"))

    def exit_status(self, result: "IfWhat") -> int:
        return 0 if result.reached else NOT_MET


@option_group
class _Running(_Reporting):
    """Output.

    Parameters
    ----------
    quiet
        Print no line for each try.
    """

    quiet: bool = False

    def compute(self, call: "partial[Run]") -> "Run":
        from restart_dask.views.terminal.commentary import Commentary

        commentary = Commentary(sys.stderr, quiet=self.quiet)
        commentary.close(result := call(observer=commentary))
        return result

    def exit_status(self, result: "Run") -> int:
        if result.succeeded or result.would_run is not None:
            return 0
        return INTERRUPTED if result.interrupted else NOT_MET


@option_group
class _Watching:
    """Output.

    Parameters
    ----------
    json
        Print each alert as one line of JSON.
    """

    json: bool = False

    def __call__(self, call: "partial[Any]") -> int:
        call(observer=self.show, announce=partial(_announce, "Live page:"))
        return 0

    def show(self, alert: "Alert") -> None:
        text = printable(f"{alert.time} {alert.text}")
        print(json.dumps(alert.to_json()) if self.json else text, flush=True)


def _announce(what: str, address: str) -> None:
    print(what, address, file=sys.stderr)


@option_group
class _Executing:
    def __call__(self, call: "partial[Any]") -> int:
        try:
            return int(call().exit_status)
        except BrokenPipeError:
            raise
        except OSError as error:
            complain(str(error))
            return NOT_SUPERVISED


@option_group
class _ListingFiles:
    def __call__(self, call: "partial[Any]") -> int:
        print(*call(), sep="\n")
        return 0


def schema() -> None:
    """Print the JSON Schema of the batch file, for an editor or a validator."""
    from restart_dask.formats.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


_OUTPUTS: dict[str, type] = {
    **dict.fromkeys(("forecast", "what_if"), _Forecasting),
    **dict.fromkeys(("status", "job", "certificates"), _Printing),
    "if_what": _Searching,
    "run": _Running,
    "watch": _Watching,
    "execute": _Executing,
    "example": _ListingFiles,
}
"""By the function's name. Any other prints its result, and can write a report."""


def __getattr__(name: str) -> Callable[..., int]:
    """The command for a public function, made when called for, since that loads the function."""
    if name not in dir(restart_dask):
        raise AttributeError(name)
    return as_command(getattr(restart_dask, name), _OUTPUTS.get(name, _Reporting))
