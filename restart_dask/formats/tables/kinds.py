"""Whether a sample mixes rows of different kinds, such as the requests of two endpoints.

A limit for the mixture would kill nearly every try of the slower kind, and its restart too.
"""

from functools import cache

import numpy as np

from restart_dask.formats.tables.headers import is_titled, mentions, quoted, unit_in
from restart_dask.formats.tables.table import SourceTable
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.units import format_duration

_SMALLEST_KIND = 5
"""Rows."""
_SMALLEST_RATIO = 1.5
"""Of the medians of two kinds. A limit lies far enough out in the tail to spare closer ones."""
_SIGNIFICANT = 3.0
"""Standard deviations: one false alarm in about 700 columns."""

_NO_KIND = (
    "(host|machine|worker|thread|server|agent|runner|instance|executor|pod)(s|name|id)?|zone|"
    "cached?|.*time|timestamp|date|.*day|start|end|elapsed|latency|duration|connect|bytes"
)
"""Words in the headers of what a restart draws anew, or of what results from a try."""


def check_one_kind(table: SourceTable, runtime: Floats, completed: Flags) -> None:
    """Refuse a table in which an unread column tells slow rows from quick ones."""
    times = runtime[completed]
    ranks = cache(lambda: _ranks(times))
    for at, title in table.unused.items():
        is_no_kind = mentions(title, _NO_KIND) or is_titled(title, "node", "node name")
        if is_no_kind or unit_in(title) or at in table.outcomes or at in table.filtered_by:
            continue
        # Addresses differ in their numbers, so that many of them may be few endpoints.
        text = table.cells.as_text(at)
        query = f"SELECT count(DISTINCT if(contains({text}, '/'), '/', {text})) FROM cells"
        [(distinct,)] = table.cells.database.sql(query).fetchall()
        if not 0 < distinct * _SMALLEST_KIND <= len(times):
            continue
        values, codes = table.column(at).as_routes()
        if len(values) * _SMALLEST_KIND > len(times) or not _differ(ranks(), codes[completed]):
            continue
        medians = _medians(times, codes[completed])
        quick, slow = (pick(medians, key=medians.__getitem__) for pick in (min, max))
        if medians[slow] > _SMALLEST_RATIO * medians[quick]:
            kinds = " and ".join(
                f"{format_duration(medians[it])} for {quoted(values[it])}" for it in (quick, slow)
            )
            raise InputError(
                f"the rows are of different kinds: by {quoted(title)}, the median is {kinds}. Pass "
                f"--by '{title}' for advice on each, --where '{title}={values[slow]:.60}' for one, "
                "or --by none if a restart may be of any kind"
            )


def _ranks(times: Floats) -> Floats:
    """Centred, with ties at their mean."""
    _, codes, counts = np.unique(times, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2 - len(times) / 2)[codes]
    return ranks


def _differ(ranks: Floats, kind: Indices) -> bool:
    """The Kruskal-Wallis test, with the Wilson-Hilferty approximation of chi-squared."""
    counts = np.bincount(kind)
    freedom, spread = np.count_nonzero(counts) - 1, np.square(ranks).sum()
    if not freedom or not spread:
        return False
    between = (np.square(np.bincount(kind, ranks)) / np.maximum(counts, 1)).sum()
    statistic, variance = (len(ranks) - 1) * between / spread, 2 / (9 * freedom)
    return bool(np.cbrt(statistic / freedom) > 1 - variance + _SIGNIFICANT * np.sqrt(variance))


def _medians(times: Floats, kind: Indices) -> dict[int, float]:
    counts = np.bincount(kind)
    middles = np.minimum(np.cumsum(counts) - (counts + 1) // 2, len(times) - 1)
    middle = times[np.lexsort((times, kind))][middles]
    common = np.flatnonzero(counts >= min(_SMALLEST_KIND, counts.max()))
    return {code: float(middle[code]) for code in common.tolist()}
