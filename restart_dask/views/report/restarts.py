from collections.abc import Iterator, Sequence

from bokeh.layouts import column, row

from restart_dask.model.units import format_duration
from restart_dask.restarting.answer import Advice, BatchAdvice
from restart_dask.views.figures.choosing import chooser
from restart_dask.views.figures.restarts import RestartFigures, restart_data
from restart_dask.views.report.parts import Chart, Part, Table, Tile, Tiles

MOST_CHOICES = 100


def parts(advice: Advice | BatchAdvice, tables: Sequence[Table]) -> Iterator[Part]:
    if isinstance(advice, BatchAdvice):
        yield from tables[:1]
        yield from _any_job(advice)
        yield from tables[1:]
    else:
        yield from _charts(advice) if advice.run else ()
        yield from tables


def _charts(advice: Advice) -> Iterator[Part]:
    drawn = RestartFigures(advice, restart_data(advice))
    if advice.policy:
        yield Tiles([*_tiles(advice)])
    caption = "On the left, when runs end. On the right, the share that take longer than a time."
    both = row(drawn.density, drawn.survival, sizing_mode="stretch_width")
    yield Chart("Time to finish", caption, both)
    # Such a curve would promise a gain that the advice has found no ground for.
    if advice.verdict in ("restart", "no gain"):
        caption = "The objective if every try but the last had the same limit. Lower is better."
        yield Chart("What a limit gains", caption, drawn.objective)
    if advice.policy:
        caption = "When each try is killed."
        if advice.approximations:
            caption += " With many restarts, the first, middle and last limits tend to the lines."
        yield Chart("The limits", caption, drawn.limits)


def _tiles(advice: Advice) -> Iterator[Tile]:
    before, after = (format_duration(it.mean) for it in (advice.baseline, advice.outcome))
    restarts, seconds = advice.extra_work
    yield Tile("First limit", format_duration(advice.policy.limits[0]))
    yield Tile("Mean time to finish", after, f"{before} without restarts")
    yield Tile("Restarts a run", f"{restarts:.2g}", f"which throw away {format_duration(seconds)}")


def _any_job(advice: BatchAdvice) -> Iterator[Chart]:
    restarted = [name for name, own in advice.jobs.items() if own.policy]
    restarted.sort(key=lambda name: -(advice.jobs[name].gain or 1))
    if not restarted:
        return
    choices = {name: restart_data(advice.jobs[name]) for name in restarted[:MOST_CHOICES]}
    drawn = RestartFigures(advice.jobs[restarted[0]], choices[restarted[0]])
    figures = drawn.all
    pairs = (row(*figures[at : at + 2], sizing_mode="stretch_width") for at in (0, 2))
    layout = column(chooser(choices, drawn.sources, figures), *pairs, sizing_mode="stretch_width")
    caption = "The time to finish, what a limit gains, and the limit of each try."
    if len(restarted) > MOST_CHOICES:
        caption += f" The list has the {MOST_CHOICES} jobs that gain most."
    yield Chart("Each job that is restarted", caption, layout)
