from rich.console import Group, RenderableType

from restart_dask.analysis.causes import Step
from restart_dask.analysis.explain import Explanation
from restart_dask.model.errors import some_of
from restart_dask.model.units import format_duration
from restart_dask.views.terminal.layout import answer, line, table
from restart_dask.views.words import clock_time, signed

CAUSES = ("Late inputs", "Waiting", "Slow jobs", "Failed tries", "Slack on this path")


def render(explanation: Explanation) -> RenderableType:
    unfinished = some_of(explanation.unfinished, 3)
    slas = [
        (each.name, each.kind, "never ended" if by is None else format_duration(by))
        for each, by in explanation.violations
    ]
    return Group(
        answer(headline(explanation)),
        *([line(f"Did not finish: {unfinished}.")] if unfinished else []),
        table("Why", ("cause", "adds", "most of all"), _causes(explanation)),
        table("SLAs broken", ("job or process", "SLA", "by"), slas),
        _path(explanation),
    )


def headline(explanation: Explanation) -> str:
    day, lateness = explanation.day, explanation.lateness
    subject = f"In the batch of {day.date:%a %Y-%m-%d}, {explanation.job}"
    subject = subject if explanation.job else f"The batch of {day.date:%a %Y-%m-%d}"
    verb = "got as far as" if explanation.unfinished and not explanation.job else "ended at"
    against = f"{format_duration(abs(lateness))} {'later' if lateness > 0 else 'earlier'} than"
    against = against if abs(lateness) >= 5e-4 else "just as is"
    return f"{subject} {verb} {clock_time(day, explanation.end)}, {against} typical."


def _causes(explanation: Explanation) -> list[tuple[str, str, str]]:
    rows = []
    for at, (label, seconds) in enumerate(zip(CAUSES, explanation.causes, strict=True)):
        if label == CAUSES[-1]:
            rows += [(label, signed(seconds), "")] if signed(seconds) else []
            continue
        step = (max if seconds >= 0 else min)(explanation.path, key=lambda it: it.causes[at])
        culprit = f"{step.job} {signed(step.causes[at])}" if signed(seconds) else ""
        rows.append((label, signed(seconds) or "0s", culprit))
    return [*rows, ("In all", signed(explanation.lateness) or "0s", "")]


def _path(explanation: Explanation, most: int = 15) -> RenderableType:
    def row(step: Step) -> tuple[str, ...]:
        inputs, waiting, slow, failed, _ = step.causes
        ended = clock_time(explanation.day, step.tries[-1].end)
        return step.job, ended, *map(signed, (waiting, inputs + slow, failed))

    path = explanation.path
    largest = sorted(path, key=lambda step: -sum(map(abs, step.causes[:-1])))[:most]
    title = "The critical path" + (f": {most} of its {len(path):,} jobs" * (len(path) > most))
    shown = {step.job for step in largest}
    headers = ("job", "ended", "waiting", "slow", "failed")
    return table(title, headers, [row(step) for step in path if step.job in shown], most=most)
