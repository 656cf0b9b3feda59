from dataclasses import replace
from typing import Unpack, cast

from restart_dask.analysis import what_if as comparing
from restart_dask.analysis.forecast import CONFIDENCE, NIGHTS
from restart_dask.analysis.scenarios import Changes, overlays_for
from restart_dask.analysis.what_if import WhatIf
from restart_dask.api.inputs import Batches, Options, option, reading, where_from
from restart_dask.model.errors import InputError
from restart_dask.model.units import parse_fraction
from restart_dask.parallel.executor import connect


class WhatIfOptions(Changes, Options, total=False):
    """Shorthand for common scenarios, and the options of every verb."""


def what_if(
    batch: Batches,
    scenario: Batches | None = None,
    *,
    as_of: str | None = None,
    replay: bool = False,
    confidence: float | str = CONFIDENCE,
    nights: int = NIGHTS,
    seed: int = 0,
    **options: Unpack[WhatIfOptions],
) -> WhatIf:
    """What a change does: a forecast before and after it, on the same simulated nights.

    `scenario` is one or more overlays. The keywords of `Changes` apply after them.

    >>> jobs = {"load": {"runtime": "10m"}, "report": {"runtime": "5m", "after": "load"}}
    >>> what_if({"jobs": jobs}, runtime={"load": "4m"}).delay
    -360.0
    """
    wanted = option("confidence", parse_fraction, confidence) or 0.0
    shared = {key: it for key, it in options.items() if key not in Changes.__annotations__}
    with reading(cast("Options", shared)) as inputs:
        night = inputs.night(batch, as_of=as_of, replay=replay)
        changed = inputs.scenario(night, scenario)
        if flagged := overlays_for(changed.batch, options):
            changed = changed.with_scenario(*flagged)
        if changed is night:
            raise InputError("say what changes: pass --with OVERLAY, or a flag such as --runtime")
        with connect(**where_from(options)) as executor:
            found = comparing.what_if(night, changed, nights, seed, executor)
    before, after = (replace(it, confidence=wanted) for it in (found.before, found.after))
    return replace(found, before=before, after=after)
