"""One night of an estate as steps: what each waits for, and on which days it is taken.

A job is one step. A container is two, its opening and its end: its members wait for the opening,
and the end waits for them.
"""

from dataclasses import dataclass

from restart_dask.formats.estate import loops
from restart_dask.formats.estate.conditions import (
    GROUPS,
    Atom,
    Completed,
    Condition,
    Constant,
    Every,
    Failed,
    atoms,
    awaited,
    conjuncts,
    every,
    rewritten,
)
from restart_dask.formats.estate.days import (
    ALWAYS,
    EVERY_DAY,
    NEVER,
    NO_DAY,
    Calendars,
    Days,
    intersection,
    union,
)
from restart_dask.formats.estate.entry import Cycle, Entry, Estate
from restart_dask.formats.estate.times import DAY, BatchClock, Timing
from restart_dask.model.job import Repeat


@dataclass(slots=True, eq=False)
class EstateStep:
    entry: Entry
    timing: Timing
    opening: str | None
    """The step that opens its container."""
    condition: Condition
    is_end: bool = False
    days: Days = ALWAYS


def opening_of(container: str) -> str:
    return f"{container}\0"


def steps_of(
    estate: Estate, batch_clock: BatchClock, calendars: Calendars
) -> dict[str, EstateStep]:
    """Each step comes after those that it awaits, unless it is on a true cycle."""
    steps = _written_steps(estate, batch_clock)
    for step in steps.values():
        if step.timing.is_prompted and not estate.order_dates and not step.is_end:
            _release_by_last_night(step, steps, estate)
    order, tangled = _in_order(steps)
    if tangled:
        _cut_loops(tangled, steps, estate)
        order, tangled = _in_order(steps)
    for key in order + tangled:
        step = steps[key]
        own = None if step.is_end else step.entry.days
        days = (
            calendars.days(own, batch_clock.days_later(step.entry, step.timing)) if own else ALWAYS
        )
        _settle(step, days, steps, estate)
    _flag_recoveries(estate)
    return {key: steps[key] for key in order + tangled}


def _written_steps(estate: Estate, batch_clock: BatchClock) -> dict[str, EstateStep]:
    steps: dict[str, EstateStep] = {}
    top = Timing(batch_clock.opening)
    for entry in sorted(estate.entries.values(), key=lambda entry: len(estate.ancestors(entry))):
        opening = None if entry.parent is None else opening_of(entry.parent)
        timing = batch_clock.timing(entry, steps[opening].timing if opening else top)
        _account_for_times(entry, timing, batch_clock, estate)
        key = opening_of(entry.name) if entry.is_container else entry.name
        steps[key] = EstateStep(entry, timing, opening, entry.condition)
        if entry.is_container:
            members = (Completed(name, "met") for name in estate.members.get(entry.name, ()))
            ends_when = entry.ends_when or every(members)
            ending = timing._replace(start=None, repeat=None)
            steps[entry.name] = EstateStep(entry, ending, key, ends_when, True)
    return steps


def _account_for_times(
    entry: Entry, timing: Timing, batch_clock: BatchClock, estate: Estate
) -> None:
    if timing.start and timing.not_before >= batch_clock.opening + DAY:
        how = "a start time before that of its box is taken to mean the next day"
        estate.log.approximated(how, entry.place, entry.name)
    if entry.cycle and timing.repeat and _is_inexact(entry.cycle, timing.repeat):
        how = "the runs of this cycle are counted or spaced as if each took no time"
        estate.log.approximated(how, entry.place, entry.name)
    spans_midnight = len({start < batch_clock.opening for start in entry.starts}) > 1
    if spans_midnight and entry.days not in (None, EVERY_DAY) and not estate.order_dates:
        how = "runs after midnight take place on the days of the night's first run"
        estate.log.approximated(how, entry.place, entry.name)
    if estate.order_dates and timing.not_before + entry.window > batch_clock.opening + DAY:
        how = "a window that spans New Day is taken to open only at its start time"
        estate.log.approximated(how, entry.place, entry.name)
    if (entry.start_by and not timing.start_by) or (entry.end_by and not timing.end_by):
        what = "a deadline that counts from a start without a fixed time is left out"
        estate.log.unsupported(what, entry.place, entry.name)


def _is_inexact(cycle: Cycle, repeat: Repeat) -> bool:
    if repeat.every is None:
        return cycle.from_end
    return cycle.reruns is not None or (repeat.every > 0 and not cycle.from_end)


def _in_order(steps: dict[str, EstateStep]) -> tuple[list[str], list[str]]:
    return loops.in_order({key: _before(step) for key, step in steps.items()})


def _before(step: EstateStep) -> list[str]:
    return [step.opening, *awaited(step.condition)] if step.opening else awaited(step.condition)


def _waits(step: EstateStep) -> Condition:
    return every([Completed(step.opening), step.condition]) if step.opening else step.condition


def _release_by_last_night(step: EstateStep, steps: dict[str, EstateStep], estate: Estate) -> None:
    """A status lasts until its job is next due, so one that is due later does not hold us up."""

    def meaning(atom: Atom) -> Condition:
        if not isinstance(atom, Completed) or not atom.lasts:
            return atom
        other = steps[atom.name].entry
        outermost = [other, *estate.ancestors(other)][-1]
        lead = steps[outermost.name].timing.not_before - step.timing.not_before
        if lead <= 0 or atom.lasts < DAY - lead:
            return atom
        how = f"'{atom.name}' is due later in the night, so its previous run meets the condition"
        estate.log.approximated(how, step.entry.place, step.entry.name)
        step.entry.unsupported.append(f"the wait for the previous run of '{atom.name}'")
        return Constant.MET

    step.condition = rewritten(step.condition, meaning)


def _cut_loops(tangled: list[str], steps: dict[str, EstateStep], estate: Estate) -> None:
    def carried(key: str, atom: Completed) -> bool:
        step = steps[key]
        if step.is_end or atom.name == step.opening:
            return False
        is_prompted = step.timing.is_prompted or estate.order_dates
        chain = (step.entry, *estate.ancestors(step.entry))
        repeats = any(each.cycle for each in chain)
        return repeats or (is_prompted and atom.lasts > 0)

    by_time = sorted(tangled, key=lambda key: steps[key].timing.not_before)
    for key, waits in loops.cuts({key: _waits(steps[key]) for key in by_time}, carried).items():
        step = steps[key]
        step.condition = every(
            part for part in conjuncts(waits) if part != Completed(step.opening or "")
        )
        how = "a wait that closes a loop is taken to refer to an earlier run"
        step.entry.unsupported.append("a wait for an earlier run")
        estate.log.approximated(how, step.entry.place, step.entry.name)


def _settle(step: EstateStep, own: Days, steps: dict[str, EstateStep], estate: Estate) -> None:
    """Take out of a condition what does not happen on a normal night, and find its days."""

    def normally(atom: Atom) -> Condition:
        if isinstance(atom, Failed):
            return Constant.UNMET
        if steps[atom.name].days == NEVER:
            return Constant.MET if atom.if_absent == "met" else Constant.UNMET
        return atom

    step.condition = rewritten(step.condition, normally)
    limits = [own, steps[step.opening].days if step.opening else ALWAYS]
    try:
        due = intersection(limits)
        limits.append(_days_met(step.condition, steps))
        if step.entry.triggered and not step.is_end and (triggers := awaited(step.condition)):
            limits.append(union(steps[name].days for name in triggers))
        step.days = intersection(limits)
    except OverflowError:
        step.days = limits[1] if own == ALWAYS else own
        how = "too many calendars meet here, so only the job's own decides its days"
        estate.log.approximated(how, step.entry.place, step.entry.name)
        return
    for atom in atoms(step.condition):
        is_carried = isinstance(atom, Completed) and atom.if_absent == "passes" and atom.lasts
        if is_carried and union([step.days, days := steps[atom.name].days]) != days:
            step.entry.unsupported.append(
                f"the wait for '{atom.name}' on days when it does not run"
            )
    if step.days not in (NEVER, due) and not step.is_end and not step.entry.triggered:
        remark = "a job whose predecessor is not scheduled is left out that day, with its SLAs"
        estate.log.assumed(remark, step.entry.place, step.entry.name)


def _flag_recoveries(estate: Estate) -> None:
    """`run` starts nothing on a failure, so it must refuse a job whose failure starts another."""
    for entry in estate.entries.values():
        for atom in atoms(entry.condition) if entry.days != NO_DAY else ():
            if isinstance(atom, Failed):
                estate.entries[atom.name].unsupported.append(f"its failure starts '{entry.name}'")


def _days_met(condition: Condition, steps: dict[str, EstateStep]) -> Days:
    if isinstance(condition, Completed):
        return steps[condition.name].days if condition.if_absent == "blocks" else ALWAYS
    if isinstance(condition, GROUPS):
        join = intersection if isinstance(condition, Every) else union
        return join(
            _days_met(part, steps) for part in condition.parts if part is not Constant.OUTSIDE
        )
    return NEVER if condition is Constant.UNMET else ALWAYS
