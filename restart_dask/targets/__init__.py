"""Advice and plans as the settings of other systems. A target is one module and one entry here."""

from restart_dask.model.settings import Settings, Target
from restart_dask.targets import airflow, autosys, controlm, dbt, grpc
from restart_dask.targets.draft import ChangeSet, Draft

_WRITERS = {
    "airflow": airflow.write,
    "autosys": autosys.write,
    "control-m": controlm.write,
    "dbt": dbt.write,
    "grpc": grpc.write,
}


def settings_for(target: Target, changes: ChangeSet) -> Settings:
    """The changes as far as the target can express them, and remarks on the rest."""
    draft = Draft(changes, [*changes.remarks])
    text = _WRITERS[target](draft)
    timeouts = {name: timeout.to_json() for name, timeout in draft.timeouts.items()}
    return Settings(target, text, tuple(draft.remarks), timeouts)
