"""What backups and restarts have done for each wrapped function."""

from restart_dask.hedging.report import Stragglers
from restart_dask.hedging.tries import CallCounts, FunctionRecord
from restart_dask.model.units import format_duration
from restart_dask.views.document import Document, Table
from restart_dask.views.words import counted

HEADERS = ("Function", "Calls", "Delay", "Backups", "Moved", "Restarts", "Won", "Saved", "Extra")
CAPTION = (
    "A call gets a second try after the delay. It is won if that try makes it clearly quicker, "
    "and moved if the try runs on another worker."
)


def document(result: Stragglers) -> Document:
    total = sum((it.counts for it in result.functions), CallCounts())
    calls = counted(total.calls, "call")
    if not total.further:
        answer = f"No backup or restart in {calls}."
    else:
        kinds = {"backup": total.backups, "restart": total.restarts}
        further = " and ".join(counted(count, kind) for kind, count in kinds.items() if count)
        effect = "saved" if total.time_saved >= 0 else "lost"
        answer = (
            f"{further} in {calls} {effect} about {_time(abs(total.time_saved))} of waiting, "
            f"for {_time(total.extra_time)} of extra work."
        )
    functions = sorted(result.functions, key=lambda it: (-it.counts.further, -it.counts.calls))
    return Document(
        answer=answer,
        question="Stragglers",
        remarks=["A first try that was stopped is assumed to have needed twice the time it ran."]
        * bool(total.wins),
        parts=[Table("Functions", HEADERS, [*map(_row, functions)], caption=CAPTION)],
    )


def _row(function: FunctionRecord) -> list[str]:
    counts = function.counts
    return [
        function.name,
        f"{counts.calls:,}",
        _time(function.delay) if function.delay else "none",
        # Left empty, a column of zeros is dropped, and the table fits a phone.
        *(f"{it:,}" if it else "" for it in (counts.backups, counts.moved, counts.restarts)),
        f"{counts.wins:,}",
        _time(counts.time_saved),
        _time(counts.extra_time),
    ]


def _time(seconds: float) -> str:
    return format_duration(float(f"{seconds:.2g}"))
