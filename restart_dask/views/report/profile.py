from collections.abc import Iterator, Sequence

import numpy as np
from bokeh.layouts import column

from restart_dask.analysis.profile import Profile
from restart_dask.views.figures.choosing import chooser
from restart_dask.views.figures.history import history, history_data
from restart_dask.views.report.parts import Chart, Part, Table, Tile, Tiles
from restart_dask.views.terminal.profile import facts

FEATURED = 2
"""Of the growing jobs, and of those that changed level."""
MOST_CHOICES = 2_000
MOST_TRIES = 250_000


def parts(profile: Profile, tables: Sequence[Table]) -> Iterator[Part]:
    jobs = profile.jobs
    growing = [each.job for each in profile.growing]
    changed = [name for name, job in jobs.items() if job.changes]
    changed.sort(key=lambda name: (jobs[name].changes[-1].date, jobs[name].level), reverse=True)
    longest = sorted((it for it in jobs if jobs[it].runs), key=lambda it: -(jobs[it].level or 0))
    yield Tiles(
        [
            Tile("Nights", f"{len(profile.dates):,}", f"{profile.dates[0]} to {profile.dates[-1]}"),
            Tile("Jobs growing", f"{len(growing):,}", f"of {len(jobs):,}"),
            Tile("Changed level", f"{len(changed):,}", f"of {len(jobs):,}"),
            Tile("Outliers", f"{sum(len(job.outliers) for job in jobs.values()):,}", "in all runs"),
        ]
    )
    for name in dict.fromkeys(growing[:FEATURED] + changed[:FEATURED]):
        known = dict(facts(profile, name))
        told = (f"{key.capitalize()}: {known[key]}." for key in ("level", "trend", "changes"))
        data = history_data(profile.fitted, profile.fitted.index([name])[0])
        yield Chart(f"History of {name}", " ".join(told), history(data, 170)[0])
    if longest:
        yield _any_job(profile, list(dict.fromkeys(growing + changed + longest)), longest[0])
    yield from tables


def _any_job(profile: Profile, ranked: Sequence[str], first: str) -> Chart:
    """As many jobs as a file of a few megabytes holds."""
    fitted = profile.fitted
    tries = np.diff(fitted.first)[fitted.index(ranked[:MOST_CHOICES])].cumsum()
    names = list(dict.fromkeys([first, *sorted(ranked[: int(np.searchsorted(tries, MOST_TRIES))])]))
    choices = {
        name: history_data(fitted, job)
        for name, job in zip(names, fitted.index(names), strict=True)
    }
    figure, sources = history(choices[first], 240)
    caption = "Run times, with the median that the model expects on each night."
    if len(names) < len(ranked):
        caption += f" The list has the {len(names):,} that grew, changed or ran longest."
    layout = column(chooser(choices, sources, [figure]), figure, sizing_mode="stretch_width")
    return Chart("Each job's history", caption, layout)
