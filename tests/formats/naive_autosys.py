"""Random estates in one box, and when their jobs end, worked out box by box. Times are hours."""

import datetime as dt
import math
from dataclasses import dataclass
from functools import cache

from hypothesis import strategies as st

DAYS = ("mo", "tu", "we", "th", "fr", "sa", "su")


@dataclass
class Item:
    name: str
    box: str | None
    is_box: bool
    tests: list[tuple[str, str, str]]
    """Operator, ``s`` or ``f``, and job."""
    hour: int | None
    days: list[str]
    hours: int


@st.composite
def estates(draw):
    items = []

    def fill(box, around):
        for _ in range(draw(st.integers(1, 4)) if box else 1):
            done = [item.name for item in items if item.name not in around]
            test = st.tuples(st.sampled_from("&|"), st.sampled_from("sssf"), st.sampled_from(done))
            item = Item(
                f"j{len(items)}",
                box,
                not box or (len(around) < 3 and draw(st.booleans())),
                draw(st.lists(test, max_size=3)) if done else [],
                draw(st.sampled_from([None, None, 20, 23, 2])),
                draw(st.sampled_from([DAYS, DAYS, ("mo", "tu"), ("tu", "we")])),
                draw(st.integers(1, 3)),
            )
            items.append(item)
            if item.is_box:
                fill(item.name, [*around, item.name])

    fill(None, [])
    return items


def as_jil(items):
    lines = []
    for item in items:
        condition = " ".join(f"{join} {kind}({name})" for join, kind, name in item.tests)[2:]
        lines += [
            f"insert_job: {item.name} job_type: {'b' if item.is_box else 'c'}",
            f"box_name: {item.box or ''}",
            f"condition: {condition}",
            f"avg_runtime: {60 * item.hours}",
            f"date_conditions: 1 days_of_week: {','.join(item.days)}",
            f"start_times: {item.hour}\\:00" if item.hour else "",
        ]
    return "\n".join(lines)


def ends(items, date):
    """Infinite for a job that does not run."""
    by_name = {item.name: item for item in items}

    def due(item):
        hour = due(by_name[item.box]) if item.box else 18
        while item.hour and hour % 24 != item.hour:
            hour += 1
        return hour

    @cache
    def start(name):
        item = by_name[name]
        if DAYS[(date + dt.timedelta(due(item) // 24)).weekday()] not in item.days:
            return math.inf
        met = 0
        for position, (join, kind, other) in enumerate(item.tests):
            time = end(other) if kind == "s" else math.inf
            met = min(met, time) if join == "|" and position else max(met, time)
        return max(met, due(item), start(item.box) if item.box else 0)

    def end(name):
        if not by_name[name].is_box:
            return start(name) + by_name[name].hours
        members = (end(item.name) for item in items if item.box == name)
        return max([start(name), *(time for time in members if time < math.inf)])

    return {name: end(name) for name in by_name}
