"""One night of an estate as steps: what each waits for, and on which days it is taken.

A job is one step. A container is two, its opening and its end: its members wait for the opening,
and the end waits for them.
"""

from dataclasses import dataclass
from functools import reduce

from restart_dask.formats.estate import conditions, dates, loops
from restart_dask.formats.estate.conditions import MET, UNMET, Completed, Condition, all_of, awaited
from restart_dask.formats.estate.days import ALWAYS, NEVER, Calendars, Days, both, union
from restart_dask.formats.estate.definitions import Estate, JobDefinition
from restart_dask.formats.estate.times import DAY, BatchClock, Timing


@dataclass(slots=True, eq=False)
class EstateStep:
    job: JobDefinition
    timing: Timing
    opening: str | None
    """The step that opens its container."""
    condition: Condition
    is_end: bool = False
    days: Days = ALWAYS


Steps = dict[str, EstateStep]


def steps_of(estate: Estate, clock: BatchClock, calendars: Calendars) -> Steps:
    """Each step comes after those that it awaits, unless it is on a true cycle."""
    steps = _written_steps(estate, clock)
    for step in () if estate.order_dates else steps.values():
        if step.timing.is_prompted and not step.is_end:
            _release_by_last_night(step, steps)
    order, tangled = _in_order(steps)
    if tangled:
        _cut_loops(tangled, steps, order_dates=estate.order_dates)
        order, tangled = _in_order(steps)
    steps = {key: steps[key] for key in order + tangled}
    for step in steps.values():
        own = None if step.is_end else step.job.days
        days = calendars.days(own, clock.days_later(step.job, step.timing)) if own else ALWAYS
        _settle(step, days, steps)
    # `run` starts nothing on a failure, so it must refuse a job whose failure starts another.
    for job in estate.jobs.values():
        for outcome in conditions.outcomes(job.condition):
            if isinstance(outcome, conditions.Failed) and job.days != dates.NO_DAY:
                estate.jobs[outcome.name].unrunnable.append(f"its failure starts '{job.name}'")
    return steps


def _written_steps(estate: Estate, clock: BatchClock) -> Steps:
    steps: Steps = {}
    top = Timing(clock.opening)
    for job in sorted(estate.jobs.values(), key=lambda job: len(job.lineage)):
        opening = f"{job.parent.name}\0" if job.parent else None
        timing = clock.timing(job, steps[opening].timing if opening else top)
        key = f"{job.name}\0" if job.is_container else job.name
        steps[key] = EstateStep(job, timing, opening, job.condition)
        if key != job.name:
            members = (Completed(name, "met") for name in estate.members.get(job.name, ()))
            ending = timing._replace(start=None, repeat=None)
            steps[job.name] = EstateStep(job, ending, key, job.ends_when or all_of(members), True)
    return steps


def _in_order(steps: Steps) -> tuple[list[str], list[str]]:
    waits = ((key, step.opening, awaited(step.condition)) for key, step in steps.items())
    return loops.in_order({key: [box, *others] if box else others for key, box, others in waits})


def _release_by_last_night(step: EstateStep, steps: Steps) -> None:
    """A status lasts until its job is next due, so one that is due later does not hold us up."""

    def meaning(wait: Completed) -> Condition:
        if not wait.lasts:
            return wait
        lead = steps[steps[wait.name].job.lineage[-1].name].timing.not_before - not_before
        if lead <= 0 or wait.lasts < DAY - lead:
            return wait
        how = f"'{wait.name}' is due later in the night, so its previous run meets the condition"
        step.job.approximated(how)
        step.job.unrunnable.append(f"the wait for the previous run of '{wait.name}'")
        return MET

    not_before = step.timing.not_before
    step.condition = conditions.rewritten(step.condition, meaning)


def _cut_loops(tangled: list[str], steps: Steps, *, order_dates: bool) -> None:
    def carried(key: str, wait: Completed) -> bool:
        step = steps[key]
        if step.is_end or wait.name == step.opening:
            return False
        repeats = any(each.cycle for each in step.job.lineage)
        return repeats or ((step.timing.is_prompted or order_dates) and wait.lasts > 0)

    waits = {}
    for key in sorted(tangled, key=lambda key: steps[key].timing.not_before):
        opening = steps[key].opening
        waits[key] = all_of([Completed(opening) if opening else MET, steps[key].condition])
    for key, left in loops.cuts(waits, carried).items():
        step, box = steps[key], Completed(steps[key].opening or "")
        step.condition = all_of(it for it in conditions.conjuncts(left) if it != box)
        step.job.approximated("a wait that closes a loop is taken to refer to an earlier run")
        step.job.unrunnable.append("a wait for an earlier run")


def _settle(step: EstateStep, own: Days, steps: Steps) -> None:
    """Take out of a condition what does not happen on a normal night, and find its days."""

    def normally(wait: Completed) -> Condition:
        if steps[wait.name].days == NEVER:
            return MET if wait.if_absent == "met" else UNMET
        return wait

    job, inherited = step.job, steps[step.opening].days if step.opening else ALWAYS
    waits = conditions.outcomes(step.condition)
    alike = [isinstance(it, Completed) and steps[it.name].days == inherited for it in waits]
    if own in (ALWAYS, inherited) and inherited != NEVER and waits and all(alike):
        # The usual member of a box, which waits only for jobs that run whenever the box does.
        step.days = inherited
        return
    step.condition = conditions.rewritten(step.condition, normally, may_fail=False)
    try:
        due = both(own, inherited)
        step.days = both(due, _days_met(step.condition, steps))
        if job.triggered and not step.is_end and (triggers := awaited(step.condition)):
            step.days = both(step.days, union(steps[name].days for name in triggers))
    except OverflowError:
        step.days = inherited if own == ALWAYS else own
        job.approximated("too many calendars meet here, so only the job's own decides its days")
        return
    for wait in conditions.outcomes(step.condition):
        is_carried = isinstance(wait, Completed) and wait.if_absent == "passes" and wait.lasts
        if is_carried and union([step.days, days := steps[wait.name].days]) != days:
            job.unrunnable.append(f"the wait for '{wait.name}' on days when it does not run")
    if step.days not in (NEVER, due) and not step.is_end and not job.triggered:
        job.assumed("a job whose predecessor is not scheduled is left out that day, with its SLAs")


def _days_met(condition: Condition, steps: Steps) -> Days:
    if isinstance(condition, Completed):
        return steps[condition.name].days if condition.if_absent == "blocks" else ALWAYS
    if isinstance(condition, conditions.Or):
        return union(_days_met(it, steps) for it in condition.parts if it is not conditions.OUTSIDE)
    if isinstance(condition, conditions.And):
        return reduce(both, [_days_met(part, steps) for part in condition.parts])
    return NEVER if condition is UNMET else ALWAYS
