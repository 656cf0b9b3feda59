"""The `what-if` command."""

from dataclasses import field
from typing import Annotated

from restart_dask.analysis import what_if as comparing
from restart_dask.analysis.scenarios import Changes, overlays_for
from restart_dask.analysis.what_if import WhatIf
from restart_dask.api.forecast import ForecastOptions
from restart_dask.api.inputs import Batches, reading
from restart_dask.model.errors import InputError
from restart_dask.model.options import Flag, option_group, takes


@option_group
class WhatIfOptions(Changes, ForecastOptions):
    """The scenario.

    Parameters
    ----------
    scenario
        An overlay. Repeatable. The other changes apply after these.
    """

    scenario: Annotated[Batches | None, Flag("--with")] = field(default=None, kw_only=False)


@takes(WhatIfOptions)
def what_if(options: WhatIfOptions) -> WhatIf:
    """What does this change do?

    Returns
    -------
    WhatIf
        A forecast before the change and one after it, on the same simulated nights.

    Examples
    --------
    >>> jobs = {"load": {"runtime": "10m"}, "report": {"runtime": "5m", "after": "load"}}
    >>> what_if({"jobs": jobs}, runtime={"load": "4m"}).delay
    -360.0
    """
    with reading(options) as inputs:
        day = inputs.batch_day(options.batch, as_of=options.as_of, replay=options.replay)
        changed = inputs.scenario(day, options.scenario)
        if flagged := overlays_for(changed.batch, options):
            changed = changed.with_scenario(*flagged)
        if changed is day:
            raise InputError("say what changes: pass --with OVERLAY, or a flag such as --runtime")
        with options.executor() as executor:
            found = comparing.what_if(
                day,
                changed,
                options.nights,
                options.seed,
                executor,
                confidence=options.confidence,
            )
    return inputs.attached_to(found)
