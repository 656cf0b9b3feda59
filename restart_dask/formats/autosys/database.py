"""What AutoSys would hold after being fed some JIL files in order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from restart_dask.formats.autosys.attributes import CALENDAR_VERBS
from restart_dask.formats.autosys.jil import Statement
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.errors import did_you_mean

_WITHOUT_EFFECT = re.compile(r"[a-z]+_(?:global|xinst|monbro|job_type|blob|glob|connectionprofile)")


@dataclass
class JilDatabase:
    log: ImportLog
    jobs: dict[str, Statement] = field(default_factory=dict)
    calendars: list[Statement] = field(default_factory=list)
    capacities: dict[tuple[str, str, str], Statement] = field(default_factory=dict)
    """Machines and resources: by which of the two, by name, and by a resource's own machine."""
    ignored: list[Statement] = field(default_factory=list)

    def apply(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            action, _, subject = statement.verb.partition("_")
            if statement.verb == "insert_job":
                self._insert(statement)
            elif statement.verb in ("update_job", "delete_job", "delete_box"):
                self._change(statement)
            elif statement.verb in CALENDAR_VERBS:
                self.calendars.append(statement)
            elif subject in ("machine", "resource"):
                key = subject, statement.name, statement.get("machine") * (subject == "resource")
                if (earlier := self.capacities.pop(key, None)) and action == "update":
                    statement.attributes = earlier.attributes | statement.attributes
                if action != "delete":
                    self.capacities[key] = statement
            elif not _WITHOUT_EFFECT.fullmatch(statement.verb):
                self.ignored.append(statement)

    def _insert(self, job: Statement) -> None:
        """A later file replaces a job, as an overlay would."""
        earlier = self.jobs.get(job.name)
        if earlier and earlier.place.file == job.place.file:
            what = "a job is inserted twice; the duplicate is left out, as AutoSys refuses it"
            self.log.unsupported(what, job.place, job.name)
            return
        if earlier:
            self.log.assumed("a later file's job replaces an earlier one", job.place, job.name)
        self.jobs[job.name] = job

    def _change(self, change: Statement) -> None:
        self.log.modelled(change.verb)
        if change.verb != "update_job":
            self._delete(change.name, with_members=change.verb == "delete_box")
        elif change.name in self.jobs:
            self.jobs[change.name].attributes |= change.attributes
        else:
            hint = did_you_mean(change.name, self.jobs) or "; give the file that does first"
            cause = f"`update_job` names '{change.name}', which nothing has inserted{hint}"
            raise change.place.error(cause)

    def _delete(self, name: str, *, with_members: bool) -> None:
        """Scripts often delete a job before they insert it."""
        doomed = [self.jobs.pop(name)] if name in self.jobs else []
        for box in filter(lambda job: job.is_box, doomed):
            for member in [job for job in self.jobs.values() if job.get("box_name") == box.name]:
                del member.attributes["box_name"]
                doomed += [self.jobs.pop(member.name)] if with_members else []
