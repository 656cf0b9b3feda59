"""When to kill a try and restart it: from a distribution, a sample or a batch."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restart_dask.api.inputs import Batches, Options, known_from, option, reading, where_from
from restart_dask.formats import sample_table
from restart_dask.formats.sources import is_sample
from restart_dask.formats.tables import Table, frame_table, read_table
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status
from restart_dask.model.sample import Sample
from restart_dask.model.units import SECONDS_IN, DurationLike, parse_duration, parse_fraction
from restart_dask.parallel.executor import connect
from restart_dask.restarting.advice import advise, optimise
from restart_dask.restarting.answer import Advice, BatchAdvice
from restart_dask.restarting.distributions import Distribution, law_from_scipy, parse_law
from restart_dask.restarting.question import DEFAULT_RESTARTS, Order, Question
from restart_dask.runtimes.restart_advice import advise_batch


def restarts(
    source: ArrayLike | Sample | Batches | object = None,
    /,
    *,
    dist: str | object = None,
    restarts: int | str = DEFAULT_RESTARTS,
    moment: int = 1,
    overhead: DurationLike | None = None,
    deadline: DurationLike | None = None,
    quantile: float | str | None = None,
    timeout: DurationLike | None = None,
    status: Sequence[str] | ArrayLike | None = None,
    job: str | None = None,
    independent: bool = False,
    order: Order = "backward",
    seed: int = 0,
    **options: Unpack[Options],
) -> Advice | BatchAdvice:
    """When a try should be killed and restarted, if at all.

    `source` is a sample (an array, a Series, a DataFrame or a table's path, in the order of
    measurement), a continuous distribution of `scipy.stats`, or a batch, which gets a
    `BatchAdvice`. `status` says how each try of an array ended. `restarts` may be "unlimited".
    The other arguments are the command's options.

    >>> restarts(dist="expon:scale=60")
    <Advice: do not restart>
    >>> restarts(dist="lognorm:s=1.5,scale=1m", restarts=2, overhead="5s")
    <Advice: restart after 81.93, 158.1 s>
    """
    question = Question(
        restarts=_count(restarts),
        moment=moment,
        overhead=option("overhead", parse_duration, overhead),
        deadline=option("deadline", parse_duration, deadline),
        quantile=option("quantile", _share, quantile),
        timeout=option("timeout", parse_duration, timeout),
        order=order,
        independent=independent,
    )
    if (source is None) == (dist is None):
        raise InputError("give one of a sample, a batch, or --dist with a distribution")
    with reading(options) as inputs:
        given = _law(dist) if source is None else _understood(source, status, job, options)
        if isinstance(given, Sample):
            return advise(given, question, seed=abs(seed))
        night = None if isinstance(given, Distribution) else inputs.night(given)
        with connect(**where_from(options)) as executor:
            if night is None:
                return optimise(cast("Distribution", given), question, executor=executor)
            return advise_batch(night, question, abs(seed), executor)


def _count(given: int | str) -> int | None:
    text = str(given).strip().casefold()
    if text in ("unlimited", "inf"):
        return None
    if not text.removesuffix(".0").isdecimal():
        raise InputError(f"--restarts: expected a whole number or 'unlimited', but found '{given}'")
    return int(text.removesuffix(".0")[:20])


def _share(given: float | str) -> float:
    """``P99`` is 99%."""
    text = str(given).strip()
    return parse_fraction(f"{text[1:]}%" if text[:1] in ("p", "P") else text)


def _law(dist: object) -> Distribution:
    try:
        return parse_law(dist) if isinstance(dist, str) else law_from_scipy(dist)
    except InputError as error:
        raise InputError(f"--dist: {error.cause}") from None


def _understood(
    source: Any, status: Any, job: str | None, options: Options
) -> Distribution | Sample | Batches:
    table = _table(source, options)
    if table is None and job is not None:
        raise InputError("--job chooses among the rows of a table; a batch gets advice for each")
    if table is None and _is_array(source):
        return _array(source, status, options.get("unit"))
    if status is not None:
        raise InputError("`status` goes with an array of run times; a table has a column for it")
    if table is not None:
        return sample_table.from_table(table, job)
    return law_from_scipy(source) if hasattr(source, "cdf") else cast("Sample | Batches", source)


def _table(source: Any, options: Options) -> Table | None:
    """The table of run times that `source` is or names."""
    known = known_from(options)
    if hasattr(source, "columns"):
        return frame_table(source, known, sample_table.LAYOUT)
    path = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    if not isinstance(path, str | os.PathLike) or not is_sample(name := os.fspath(path), known):
        return None
    if options.get("history"):
        raise InputError("--history goes with a batch, but this is a sample", file=name)
    return read_table(name, known, sample_table.LAYOUT)


def _is_array(source: object) -> bool:
    listed = source if isinstance(source, list | tuple) else [source]
    return hasattr(source, "__array__") or not listed or isinstance(listed[0], Real | timedelta)


def _array(given: Any, status: Any, unit: str | None) -> Sample:
    values = np.asarray(given)
    if values.dtype == object and values.size and isinstance(values.flat[0], timedelta):
        values = values.astype("timedelta64[us]")
    sample = Sample.of(values, None if status is None else _statuses(status))
    if not len(sample):
        raise InputError("the sample holds no run time")
    if unit is None or values.dtype.kind == "m":
        return sample
    if unit not in SECONDS_IN:
        raise InputError(f"--unit: '{unit}' is not a unit of time: write ms, s, min or h")
    return replace(sample, runtime=sample.runtime * SECONDS_IN[unit])


def _statuses(given: Any) -> NDArray[np.int8]:
    words, codes = np.unique(np.asarray(given, str), return_inverse=True)
    known = {status.name.casefold(): status for status in Status}
    for word in words.tolist():
        if word.casefold() not in known:
            raise InputError(f"'{word}' is not a status: write {', '.join(known)}")
    return np.array([known[word.casefold()] for word in words.tolist()], np.int8)[codes]
