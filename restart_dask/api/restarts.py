"""When to kill a try and restart it: from a distribution, a sample or a batch."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from datetime import timedelta
from functools import partial
from numbers import Real
from operator import call
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restart_dask.api.inputs import Batches, InputOptions, reading
from restart_dask.formats import sample_table
from restart_dask.formats.sources import is_sample
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status
from restart_dask.model.job import Job
from restart_dask.model.options import (
    PYTHON_ONLY,
    Flag,
    OptionalShare,
    Parsed,
    narrowed,
    option_group,
    takes,
    texts,
)
from restart_dask.model.result import Result
from restart_dask.model.sample import Sample
from restart_dask.model.settings import Target
from restart_dask.model.units import SECONDS_IN
from restart_dask.parallel.executor import Executor, ExecutorOptions
from restart_dask.restarting.advice import advise, optimise
from restart_dask.restarting.answer import Advice
from restart_dask.restarting.distributions import Distribution, from_scipy, parse_distribution
from restart_dask.restarting.groups import BatchAdvice, GroupAdvice
from restart_dask.restarting.hedging import (
    DEFAULT_BUDGET,
    MOST_BACKUPS,
    HedgeAdvice,
    advise_hedging,
)
from restart_dask.restarting.question import RestartQuestion
from restart_dask.targets import settings_for
from restart_dask.targets.changes import ChangeSet

_R = TypeVar("_R", bound=Result)

_OF_A_BATCH = ("history", "date", "default_runtime", "opens", "strict", "as_of")
"""Options that a sample or a distribution has no use for."""


class _Groups(NamedTuple):
    """The samples in a table, by the values of its `by` columns."""

    samples: Mapping[str, Sample]
    files: tuple[str, ...]


def _budget(given: float | str) -> float:
    text = str(given).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0.0
    if not 0 < share <= MOST_BACKUPS:
        raise InputError(f"expected a share above 0 and up to {MOST_BACKUPS:.0%}, such as 5%")
    return share


@option_group
class RestartsOptions(RestartQuestion, InputOptions, ExecutorOptions):
    """The run times.

    Parameters
    ----------
    source
        A table of run times (- is standard input), or the files of a batch. In Python also an
        array, a Series or a DataFrame in the order of measurement, or a frozen distribution.
    dist
        A continuous distribution of scipy.stats in seconds, such as lognorm:s=0.97,scale=0.1.
    job
        Use only this job's rows of the sample.
    by
        Advise on each group of rows that share this column's value, or 'none' to pool them all.
        Repeatable.
    as_of
        For each job of the batch that is running at this time, or 'now': wait or restart?
    status
        How each try of an array ended.
    hedge
        Advise when to start a backup beside a slow try, instead of when to kill it.
    budget
        With --hedge, the most extra calls, as a share. By default 10%.
    target
        Write the advice as this system's own settings.
    seed
        The same seed gives the same answer.
    """

    source: ArrayLike | Sample | Batches | object = field(default=None, kw_only=False)
    dist: str | object = None
    job: str | None = None
    by: Parsed[str | Sequence[str] | None, tuple[str, ...]] = Parsed(texts, unset=())
    as_of: str | None = None
    status: Annotated[Sequence[str] | ArrayLike | None, PYTHON_ONLY] = None
    hedge: bool = False
    budget: OptionalShare = Parsed(_budget)
    target: Annotated[Target | None, Flag("--for")] = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.source is None) == (self.dist is None):
            raise InputError("give one of a sample, a batch, or --dist with a distribution")
        if self.budget is not None and not self.wants_backups:
            raise InputError("--budget is the extra load that backups may add: give --hedge too")
        if self.wants_backups and self.timeout is not None:
            raise InputError("--timeout is compared with restarts, so it does not go with --hedge")
        if self.as_of is not None and self.target is not None:
            raise InputError("--as-of is about tonight, and --for about every night: give one")
        if self.hedge and self.target not in (None, "grpc"):
            raise InputError(f"--for {self.target}: it cannot run backups; leave out --hedge")

    @property
    def wants_backups(self) -> bool:
        """Backups are the only answer to slow calls that gRPC can express."""
        return self.hedge or self.target == "grpc"


@takes(RestartsOptions)
def restarts(options: RestartsOptions) -> Advice | HedgeAdvice | GroupAdvice | BatchAdvice:
    """When should a try be killed and restarted, if at all?

    Returns
    -------
    Advice, HedgeAdvice, GroupAdvice or BatchAdvice
        The policy with what it gains and costs; with `hedge`, the delays of backups. With `by`
        there is one for each group, and for a batch one for each restartable job. With `as_of`,
        a `LiveAdvice` adds a decision for each running job.

    Examples
    --------
    >>> restarts(dist="expon:scale=60")
    <Advice: do not restart>
    >>> restarts(dist="lognorm:s=1.5,scale=1m", restarts=2, overhead="5s")
    <Advice: restart after 81.93, 158.1 s>
    """
    with reading(options) as inputs:
        given = _distribution(options.dist) if options.source is None else _understood(options)
        if isinstance(given, Distribution | Sample):
            return _for_tries({"": given}, options)
        if isinstance(given, _Groups):
            return replace(_for_tries(given.samples, options), inputs=given.files)
        if options.hedge or options.budget:
            raise InputError("--hedge goes with a sample or --dist: no job of a batch gets backups")
        day = inputs.batch_day(given, as_of=options.as_of)
        with options.executor() as executor:
            advice = inputs.attached_to(_for_batch(day, options, executor))
        return _exported(advice, advice.jobs, options, day.scheduled.jobs)


def _for_batch(day: BatchDay, options: RestartsOptions, executor: Executor) -> BatchAdvice:
    from restart_dask.analysis.wait_or_restart import LiveAdvice, wait_or_restart
    from restart_dask.runtimes.medians import Medians
    from restart_dask.runtimes.model import RuntimeModel
    from restart_dask.runtimes.restart_advice import advise_batch
    from restart_dask.schedule.blocked import blocked
    from restart_dask.simulate.simulation import Simulation

    seed = abs(options.seed)
    medians = Medians.of(day, RuntimeModel.of(day, executor), strict=day.as_of is not None)
    advice = advise_batch(day, medians, narrowed(options, RestartQuestion), seed, executor)
    if day.as_of is None:
        return advice
    simulation = Simulation.from_medians(day, medians, seed)
    decisions, notes = wait_or_restart(day, simulation, executor=executor)
    return LiveAdvice(
        date=day.date,
        jobs=advice.jobs,
        day=day.clock,
        as_of=day.as_of,
        running={it.job: it for it in decisions},
        blocked=tuple(it.job for it in blocked(simulation.problem)),
        notes=tuple(dict.fromkeys((*advice.notes, *simulation.problem.notes, *notes))),
    )


def _for_tries(
    groups: Mapping[str, Sample | Distribution], options: RestartsOptions
) -> Advice | HedgeAdvice | GroupAdvice:
    for name in _OF_A_BATCH:
        if getattr(options, name) not in (None, False):
            raise InputError(f"--{name.replace('_', '-')} goes with a batch, but this is none")
    question, seed = narrowed(options, RestartQuestion), abs(options.seed)
    one: Callable[[Any], Advice | HedgeAdvice] = partial(advise, question=question, seed=seed)
    if options.wants_backups:
        budget, evenly = options.budget or DEFAULT_BUDGET, options.target == "grpc"
        one = partial(advise_hedging, question=question, budget=budget, seed=seed, evenly=evenly)
    with options.executor() as executor:
        if isinstance(written := groups.get(""), Distribution) and not options.wants_backups:
            found: list[Advice | HedgeAdvice] = [optimise(written, question, executor=executor)]
        else:
            found = executor.map(call, one, [*groups.values()], name="advice", seconds_each=0.01)
    if [*groups] == [""]:
        return _exported(found[0], {options.job or "": found[0]}, options, {})
    each = dict(zip(groups, found, strict=True))
    return _exported(GroupAdvice(groups=each), each, options, {})


def _exported(
    result: _R,
    each: Mapping[str, Advice | HedgeAdvice],
    options: RestartsOptions,
    jobs: Mapping[str, Job],
) -> _R:
    if options.target is None:
        return result
    return replace(result, settings=settings_for(options.target, ChangeSet.of(each, jobs)))


def _distribution(dist: object) -> Distribution:
    try:
        return parse_distribution(dist) if isinstance(dist, str) else from_scipy(dist)
    except InputError as error:
        raise InputError(f"--dist: {error.cause}") from None


def _understood(options: RestartsOptions) -> Distribution | Sample | _Groups | Batches:
    source, status, job = cast("Any", options.source), options.status, options.job
    table = _table(source, options)
    if table is None and (job is not None or options.by):
        option = "--by" if options.by else "--job"
        raise InputError(
            f"{option} chooses among the rows of a table; a batch gets advice for each"
        )
    if table is None and _is_array(source):
        return _array(source, status, options.unit)
    if status is not None:
        raise InputError("`status` goes with an array of run times; a table has a column for it")
    if table is not None:
        samples = sample_table.read(table, options.read_context(), job=job, by=options.by)
        return _Groups(samples, (table,) if isinstance(table, str) else ())
    return from_scipy(source) if hasattr(source, "cdf") else cast("Sample | Batches", source)


def _table(source: Any, options: InputOptions) -> Any:
    """The data frame or the path of a table of run times, if `source` is one."""
    if hasattr(source, "columns"):
        return source
    path = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    is_path = isinstance(path, str | os.PathLike)
    return (
        os.fspath(path) if is_path and is_sample(os.fspath(path), options.read_context()) else None
    )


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
