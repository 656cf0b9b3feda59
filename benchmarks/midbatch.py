"""Whether forecasts made in mid-batch come true, far into their tails.

Each night is forecast again at every quarter of its usual length for as long as it runs, from a
random first moment. The moments do not depend on its end. The method was developed on the last 240
nights of eht_imaging, somospie and sm2, and on other seeds of the synthetic kinds. By default every
third night is judged; give `all` for every one. The last table shows how real stragglers go on.
"""

import sys
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.measure import SHARED, table, target
from benchmarks.past_nights import EARLIER, REAL, as_known, invented, nights_of, real
from restart_dask.parallel import connect
from restart_dask.runtimes.conditioning import PARETO
from restart_dask.simulate.simulation import Simulation

DEVELOPED_ON, LAST = ("eht_imaging", "somospie", "sm2"), 240
NIGHTS, MOST_LOOKS = 1024, 12
STAGES = {"first half": (0, 0.5), "second half": (0.5, 1), "past the usual end": (1, np.inf)}
TAILS = np.array([0.001, 0.01, 0.05])
JUDGED = np.array([0.05, 0.5, 0.95])


def looks(day, night):
    """Rows of: the stage, the chances given to so early and to so late an end, and the loss."""
    tonight, model = as_known(day, night)
    length = np.median(night.earlier_ends[-10:]) - night.start
    stages = (np.arange(MOST_LOOKS) + np.random.default_rng(night.date.toordinal()).random()) / 4
    rows = []
    for stage in stages[night.start + stages * length < night.end]:
        simulation = Simulation.of(replace(tonight, as_of=night.start + stage * length), 0, model)
        ends = simulation.outcome(range(NIGHTS)).end.round(2)
        miss = night.end - np.quantile(ends, JUDGED)
        loss = np.maximum(JUDGED * miss, (JUDGED - 1) * miss).mean()
        end = round(night.end, 2)
        rows.append((stage, (ends <= end).mean(), (ends >= end).mean(), loss))
    return np.reshape(rows, (-1, 4))


def histories():
    """Each with its group and its nights."""
    for name in REAL if SHARED.is_dir() else ():
        nights = nights_of(day := real(name))
        seen = LAST if name in DEVELOPED_ON else 0
        if seen:
            yield "Real, developed on", name, day, nights[-seen:]
        yield "Real, held out", name, day, nights[: len(nights) - seen]
    for number, day in enumerate(invented(), 1):
        yield "Synthetic", f"kind {number}", day, nights_of(day)


def shares(rows):
    """Of the looks whose night ended below P0.1, P1 and P5, and past P95, P99 and P99.9."""
    early, late = ((rows[:, [side]] < TAILS).mean(axis=0) for side in (1, 2))
    return np.append(early, late[::-1])


def judge(title, by_history):
    pooled = np.concatenate(list(by_history.values()))
    stage = pooled[:, 0]
    by_stage = {name: pooled[(stage >= it[0]) & (stage < it[1])] for name, it in STAGES.items()}
    table(
        title,
        ["", "Looks", "Below P0.1", "P1", "P5", "Past P95", "P99", "P99.9", "Loss, s"],
        (
            [name, len(rows), *(f"{it:.1%}" for it in shares(rows)), rows[:, 3].mean()]
            for name, rows in (by_history | by_stage | {"all": pooled}).items()
        ),
    )
    found = shares(pooled)
    for at, most in enumerate((0.003, 0.02, 0.08)):
        early, late = found[at], found[-1 - at]
        claim = f"each {TAILS[at]:.1%} tail holds at most {most:.1%}: {early:.2%} and {late:.2%}"
        target(claim, max(early, late) <= most)


def runs_in_context(day):
    """For each run: the median and the longest of the 30 before it, itself, and the next."""
    history, rows = day.history, []
    for job in range(len(history.job_names)):
        if len(runs := history.runtime[history.job == job]) > EARLIER + 1:
            windows = sliding_window_view(runs, EARLIER + 2)
            usual = np.median(windows[:, :-2], axis=1)
            columns = usual, windows[:, :-2].max(axis=1), windows[:, -2], windows[:, -1]
            rows += np.transpose(columns)[usual >= 1].tolist()
    return rows


def judge_stragglers(days):
    usual, longest, run, following = np.concatenate(list(map(runs_in_context, days))).T
    rows = []
    for times in (1, 2, 4):
        overdue = times * (longest - usual)
        late = (run > usual + overdue) & (overdue > 0)
        further = ((run - usual)[late] / overdue[late]) - 1
        rows.append([times, int(late.sum()), *np.quantile(further, JUDGED).tolist()])
    table(
        "The further time of an overdue run, as a multiple of the time by which it is overdue",
        ["Overdue by so many times its record's", "Runs", "P5", "P50", "P95"],
        [*rows, ["The model", "", *((1 - JUDGED) ** (-1 / PARETO) - 1).tolist()]],
    )
    sudden = (run > 10 * usual) & (longest < run / 2)
    again = (following > run / 2)[sudden].sum()
    print(f"\nOf {sudden.sum()} sudden tenfold runs, {again} were followed by one half as long.")


def main(step):
    found, days = {}, {}
    with connect(workers=2) as executor:
        for group, name, day, nights in histories():
            rows = executor.map(looks, day, nights[::step], name="looks", seconds_each=0.1)
            found.setdefault(group, {})[name] = np.concatenate(rows)
            days |= {name: day} if name in REAL else {}
    for group, by_history in found.items():
        judge(group, by_history)
    if days:
        judge_stragglers(days.values())


if __name__ == "__main__":
    main(1 if sys.argv[1:] == ["all"] else 3)
