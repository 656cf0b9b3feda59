"""What a job needs of its machine and of resources, and its place in their queues."""

import re
from collections.abc import Set

from restart_dask.formats.autosys.database import JilDatabase
from restart_dask.formats.autosys.jil import Statement
from restart_dask.formats.autosys.schedule import parsed, whole_number
from restart_dask.formats.estate.entry import Entry, Estate

_RESOURCE = re.compile(
    r"\(\s*([^\s,()]+)\s*,\s*quantity\s*=\s*([0-9]{1,9}|all)\s*(?:,\s*free\s*=\s*(\w)\s*)?\)",
    re.IGNORECASE,
)


def add_load(
    entry: Entry, job: Statement, database: JilDatabase, estate: Estate, sized: Set[str]
) -> None:
    """`sized` are the hosts whose slots an overlay gives."""
    priority = parsed(job, "priority", whole_number) or 0
    entry.queue_priority = -priority
    if resources := job.get("resources"):
        requests = _RESOURCE.findall(resources)
        if len(requests) < resources.count("(") or not requests or entry.is_container:
            what = f"`resources: {resources:.60}` of a box, or in this form, is ignored"
            estate.unsupported(what, entry, job.attributes["resources"].place)
        for request in () if entry.is_container else requests:
            _add_resource(entry, request, job, database, estate)
    load = parsed(job, "job_load", whole_number)
    if load and entry.machine and priority:
        # A pool of its own, since the machine's jobs without a load take none of it.
        pool = entry.machine if entry.machine in sized else f"load:{entry.machine}"
        machine = database.capacities.get(("machine", entry.machine, ""))
        if machine and (limit := _max_load(machine)):
            estate.pool_sizes[pool] = limit
        if not machine or limit or pool in sized:
            entry.pools[pool] = load
    elif load:
        remark = "`job_load` without `priority` holds no job back"
        estate.log.assumed(remark, job.attributes["job_load"].place, job.name)


def _max_load(machine: Statement) -> int:
    """A virtual machine has one for each of its members."""
    limits = [limit for limit in machine.every("max_load") if limit.value.strip("- ")]
    for limit in limits:
        if not limit.value.isdecimal():
            raise limit.error(f"`max_load` of '{machine.name}' is not a whole number")
    return sum(int(limit.value[:9]) for limit in limits)


def _add_resource(
    entry: Entry,
    request: tuple[str, str, str],
    job: Statement,
    database: JilDatabase,
    estate: Estate,
) -> None:
    name, quantity, free = request
    local = database.capacities.get(("resource", name, entry.machine or ""))
    resource = local or database.capacities.get(("resource", name, ""))
    pool = f"{name}@{entry.machine}" if local and entry.machine else name
    size = parsed(resource, "amount", whole_number) if resource else None
    kind = resource.get("res_type").upper() if resource else "R"
    amount = int(quantity) if quantity.isdecimal() else size
    if kind == "D" or free.upper() == "N" or amount is None:
        what = f"the resource '{name}' is used up, kept or of unknown size, and holds no job back"
        estate.unsupported(what, entry, job.attributes["resources"].place)
    elif kind == "T":
        # A threshold is only compared with: jobs take none of it.
        estate.log.modelled("thresholds")
        entry.hold |= amount > (size or 0)
    elif amount:
        entry.pools[pool] = amount
        if size is not None:
            estate.pool_sizes[pool] = size
