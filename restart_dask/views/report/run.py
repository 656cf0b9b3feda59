from collections.abc import Iterator, Sequence

from restart_dask.model.units import format_duration
from restart_dask.runner.result import Run
from restart_dask.views.charts.attempts import bars_of, on_the_clock
from restart_dask.views.charts.expected import Expected
from restart_dask.views.charts.happened import Happened
from restart_dask.views.charts.slas import past_slas
from restart_dask.views.report.parts import Part, Table, Tile, Tiles
from restart_dask.views.report.shared import (
    broken_tile,
    graph_chart,
    job_table,
    night_chart,
    sla_chart,
    time_column,
)
from restart_dask.views.words import clock_time, counted


def parts(run: Run, tables: Sequence[Table]) -> Iterator[Part]:
    if not run.jobs:
        return
    expected = Expected(run.expected) if run.expected else None
    if run.would_run is not None:
        yield from [night_chart(expected.schedule(), "The night, as forecast")] if expected else []
        yield from tables
        return
    day = on_the_clock(run.plan.day)
    night = Happened(
        day=day,
        jobs=run.night.scheduled.jobs,
        tries={name: bars_of(job.attempts) for name, job in run.jobs.items() if job.attempts},
        path=run.critical_path,
        slas=past_slas(day, run.slas),
        notes={name: job.status for name, job in run.jobs.items() if job.status != "success"},
        expected=expected,
    )
    yield Tiles([*_tiles(run, night)])
    yield from tables
    yield night_chart(night.schedule("Critical or in trouble"))
    yield from sla_chart(night.slas)
    columns = {
        "status": lambda name: run.jobs[name].status,
        "tries": lambda name: str(len(run.jobs[name].attempts)),
        "start": time_column(day, night.spans, 0, clock_time),
        "end": time_column(day, night.spans, 1, clock_time),
    }
    yield job_table(night.jobs, night.spans, night.leading, columns)
    yield from graph_chart(run.plan.graph, night.path, night.describe)


def _tiles(run: Run, night: Happened) -> Iterator[Tile]:
    done = f"{run.counts['success']:,} of {len(run.jobs):,}"
    yield Tile("Jobs succeeded", done, is_warning=not run.succeeded)
    if run.start is not None and run.end is not None:
        yield Tile("Took", format_duration(run.end - run.start), "first start to last end")
    statuses = [attempt.status for job in run.jobs.values() for attempt in job.attempts]
    tries = counted(len(statuses), "try", "tries")
    yield Tile("Restarts", f"{statuses.count('restarted'):,}", f"in {tries}")
    yield from broken_tile(night.slas)
