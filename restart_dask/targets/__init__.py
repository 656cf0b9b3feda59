"""Advice and plans as the settings of other systems. A target is one module and one entry here."""

import re
from dataclasses import replace

from restart_dask.model.settings import Settings, Target
from restart_dask.targets import airflow, autosys, controlm, dbt, grpc
from restart_dask.targets.changes import ChangeSet

_MODULES = {"airflow": airflow, "autosys": autosys, "control-m": controlm, "dbt": dbt, "grpc": grpc}


def settings_for(target: Target, changes: ChangeSet) -> Settings:
    """The changes as far as the target can express them, and remarks on the rest."""
    # Schedulers start jobs on the minute. The one before is on the safe side of a deadline.
    starts = {name: re.sub(r"(?<=:\d\d):\d\d", "", start) for name, start in changes.starts.items()}
    changes = replace(changes, starts=starts, remarks=[*changes.remarks], timeouts={})
    text = _MODULES[target].write(changes)
    timeouts = {name: timeout.to_json() for name, timeout in changes.timeouts.items()}
    return Settings(target, text, tuple(changes.remarks), timeouts)
