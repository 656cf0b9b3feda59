"""The charts of a running batch, with a forecast of the rest of the night."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from restart_dask.analysis.forecast import forecast
from restart_dask.formats.attempts import Attempt
from restart_dask.model.errors import InputError
from restart_dask.model.units import format_duration
from restart_dask.runner.outlook import so_far
from restart_dask.runner.progress import Began
from restart_dask.runner.rules import JobStatus
from restart_dask.views.charts.attempts import bars_of, on_the_clock
from restart_dask.views.charts.expected import Expected
from restart_dask.views.charts.happened import Happened
from restart_dask.views.charts.schedule import Line
from restart_dask.views.charts.slas import MOST_SLAS
from restart_dask.views.dashboard.view import LiveChart, View
from restart_dask.views.document import Table
from restart_dask.views.words import clock_time, when

NIGHTS = 2_000
MOST_JOBS = 20_000
"""For a forecast, which shares this process with the run."""
MOST_ROWS = 40
_LEAST_PAUSE, _LONGEST_PAUSE = 2.0, 20.0


class Moment(NamedTuple):
    """A run at one time, in seconds since the epoch."""

    now: float
    tries: Mapping[str, Sequence[Attempt]]
    settled: Mapping[str, JobStatus]
    states: Mapping[str, str]
    is_last: bool


class Prospect(NamedTuple):
    remark: str
    expected: Expected | None = None


class Outlook:
    def __init__(self, began: Began) -> None:
        self._began, self._day = began, on_the_clock(began.plan.day)
        # Not a daemon thread: an exit while it is inside a kernel would abort the process.
        self._forecaster = ThreadPoolExecutor(1, "live forecast")
        self._pending: Future[Prospect] | None = None
        self._prospect = Prospect("The rest of the night is being forecast.")
        self._due = 0.0

    def added_to(self, view: View, moment: Moment) -> View:
        remark, expected = self._latest(moment)
        opening, spans = self._day.opening, expected.spans if expected else {}
        night = Happened(
            day=self._day,
            jobs=self._began.night.scheduled.jobs,
            tries={job: bars_of(own, opening, moment.now) for job, own in moment.tries.items()},
            slas=expected.slas if expected else (),
            notes={job: state for job, state in moment.states.items() if state != "success"},
            expected=expected,
            to_come={
                job: span
                for job, span in spans.items()
                if moment.states[job] == "waiting" and job not in moment.tries
            },
            lines=[] if moment.is_last else [Line(moment.now - opening, "Now")],
        )
        schedule = night.schedule("Running or critical", expected.leading if expected else ())
        charts = [LiveChart("The chance of each SLA", "chances", night.slas[:MOST_SLAS])] * bool(
            night.slas
        )
        return view._replace(
            remarks=[*filter(None, [remark]), *view.remarks],
            charts=[*charts, LiveChart("The night", "schedule", schedule)],
            tables=[self._latest_tries(moment)],
        )

    def _latest(self, moment: Moment) -> Prospect:
        """The last forecast. The longer one takes, the longer the pause before the next."""
        if moment.is_last:
            was_watched = self._due > 0
            last = [self._forecaster.submit(self._forecast, moment)] if was_watched else []
            self._forecaster.shutdown(wait=False)
            done = wait(last, timeout=1.5).done
            return Prospect("", done.pop().result().expected if done else None)
        if self._pending and self._pending.done():
            self._prospect, self._pending = self._pending.result(), None
        if not self._pending and time.monotonic() >= self._due:
            self._pending = self._forecaster.submit(self._forecast, moment)
        return self._prospect

    def _forecast(self, moment: Moment) -> Prospect:
        began = time.thread_time()
        try:
            if len(moment.states) > MOST_JOBS:
                raise InputError(f"the batch has more than {MOST_JOBS:,} jobs")
            rest = forecast(so_far(self._began, moment.tries, moment.settled, moment.now), NIGHTS)
            now, end = moment.now - self._day.opening, when(self._day, rest.end)
            bad = f", and by {when(self._day, rest.end_quantiles[0.95])} at 95%" * bool(rest.odds)
            remark = f"Expected end, as of {clock_time(self._day, now)}: {end}{bad}."
            return Prospect(remark, Expected(rest, beside_odds=True))
        except InputError as error:
            return Prospect(f"There is no forecast: {error.cause}.")
        finally:
            pause = 9 * (time.thread_time() - began)
            self._due = time.monotonic() + min(max(_LEAST_PAUSE, pause), _LONGEST_PAUSE)

    def _latest_tries(self, moment: Moment) -> Table:
        """Those that are running, and then those that ended last."""
        tries = [(job, attempt) for job, own in moment.tries.items() for attempt in own]
        tries.sort(key=lambda it: (it[1].is_live, it[1].end or it[1].start), reverse=True)
        rows = [
            (
                job,
                it.status,
                str(it.number),
                clock_time(self._day, it.start - self._day.opening),
                format_duration(round(bar.end - bar.start, 1)),
                format_duration(it.limit) if it.limit else "",
            )
            for job, it in tries[:MOST_ROWS]
            for bar in bars_of([it], now=moment.now)
        ]
        return Table("The latest tries", ("job", "status", "try", "began", "ran", "limit"), rows)
