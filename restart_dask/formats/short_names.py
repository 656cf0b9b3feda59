"""An overlay that calls an exported job by the last part of its name would add a second job."""

import re
from collections.abc import Sequence

from restart_dask.formats.source import Source
from restart_dask.model.errors import InputError, some_of

_QUALIFYING = ("control-m", "airflow", "dbt")


def check_full_names(sources: Sequence[Source]) -> None:
    """Refuse `load` in a file of the user's, where an export has only `nightly.load`."""
    exports = [source.overlay.jobs for source in sources if source.reader in _QUALIFYING]
    own = (source for source in sources if source.reader not in _QUALIFYING) if exports else ()
    added = {
        name: source
        for source in own
        for name in source.overlay.jobs
        if not any(name in jobs for jobs in exports)
    }
    meant: dict[str, list[str]] = {}
    for name in (name for jobs in exports for name in jobs) if added else ():
        for short in {name[part.end() :] for part in re.finditer("[./]", name)} & added.keys():
            meant.setdefault(short, []).append(name)
    for short, names in meant.items():
        raise InputError(
            f"the export has no job '{short}': write {some_of(names, 3)}, "
            "or give a new job another name",
            file=added[short].name or None,
            keys=("jobs", short),
        )
