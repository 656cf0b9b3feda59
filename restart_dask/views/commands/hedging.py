"""When to start backups of a slow call, and what that gains."""

from collections.abc import Iterable, Iterator, Mapping

from restart_dask.model.units import format_duration
from restart_dask.restarting.hedging import HedgeAdvice, HedgeOutcome
from restart_dask.restarting.question import RestartQuestion
from restart_dask.views.document import Document, Table
from restart_dask.views.objectives import objective_header, objective_name, objective_value
from restart_dask.views.words import roughly


def document(advice: HedgeAdvice) -> Document:
    question, rows = advice.question, advice.comparison
    answer = f"Send no backups: {advice.verdict.replace('dependent', 'the tries are dependent')}."
    if advice.hedge_after:
        before, after = (
            objective_value(rows[it].outcome, question) for it in ("no backup", "advice")
        )
        answer = (
            f"Send a backup after {_delays(advice.hedge_after)}: {objective_name(question)} goes "
            f"from {before} to {after}, for {rows['advice'].extra_load:.1%} more calls."
        )
    return Document(
        answer=answer,
        caveats=[*doubts([advice])],
        remarks=[advice.why, advice.next_step],
        parts=[_table("Compared", "policy", rows, question)],
        notes=advice.notes,
        question=f"Backups for {objective_name(question)}, within {advice.budget:.0%} more calls",
    )


def doubts(each: Iterable[HedgeAdvice]) -> Iterator[str]:
    doubted = [it.comparison["advice"] for it in each if it.hedge_after and not it.retries.trusted]
    if doubted:
        load = max(it.load_if_slow_stays_slow for it in doubted)
        yield (
            "That assumes that a backup is a fresh draw. If slow stays slow, backups gain nothing "
            f"and add up to {load:.1%} more calls."
        )


def table(groups: Mapping[str, HedgeAdvice]) -> Table:
    """The advice for each group that gets backups, and under it the group without any."""
    rows = {
        f"{name}: {row}": advice.comparison[row]
        for name, advice in groups.items()
        if advice.hedge_after
        for row in advice.comparison
    }
    return _table("Backups", "group", rows, next(iter(groups.values())).question)


def _table(
    title: str, noun: str, rows: Mapping[str, HedgeOutcome], question: RestartQuestion
) -> Table:
    has_own_column = not question.is_mean and question.quantile != 0.99
    cells = [
        [
            name,
            _delays(row.hedge_after) or "none",
            objective_value(row.outcome, question) if has_own_column else "",
            roughly(row.outcome.mean),
            roughly(row.p99),
            f"{row.extra_load:.1%}",
        ]
        for name, row in rows.items()
    ]
    headers = noun, "backups after", objective_header(question), "mean", "P99", "extra calls"
    return Table(title, headers, cells)


def _delays(delays: tuple[float, ...]) -> str:
    return ", ".join(map(format_duration, delays))
