"""The actions on offer for one night. Those of a job are worked out only once it matters."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from restart_dask.ifwhat.levers.actions import Action, Plan
from restart_dask.ifwhat.levers.kinds import kind_of
from restart_dask.ifwhat.levers.tonight import Tonight
from restart_dask.model.job import Job
from restart_dask.model.overlay import Host, Overlay
from restart_dask.runtimes.medians import Medians


@dataclass(eq=False)
class Candidates(Tonight):
    """Turns the levers of a batch into actions, and a plan back into an overlay."""

    _actions: dict[str, tuple[Action, ...]] = field(default_factory=dict)

    def of(self, nodes: Iterable[int]) -> list[Action]:
        """The actions of all hosts, and of the jobs at some nodes."""
        names = dict.fromkeys(filter(None, map(self.problem.graph.names.__getitem__, nodes)))
        new = [name for name in names if name not in self._actions]
        self._advise(new)
        for name in new:
            self._actions[name] = tuple(self._of_job(name))
        return [*self._of_hosts, *(action for name in names for action in self._actions[name])]

    def everything(self) -> list[Action]:
        return self.of(range(len(self.problem.graph)))

    @property
    def seen(self) -> list[Action]:
        """The actions of the jobs that have mattered so far."""
        return [action for own in self._actions.values() for action in own]

    def overlay(self, plan: Plan) -> Overlay:
        """A partial batch file that applies a plan, and removes the levers that it uses up."""
        by_owner: dict[tuple[str, str], set[Action]] = defaultdict(set)
        for action in sorted(plan):
            by_owner[action.owner, action.name].add(action)
        keys = {owner: self._keys(*owner, frozenset(own)) for owner, own in by_owner.items()}
        uncorrected = _overlay(keys)
        draft = cache(lambda: self.under(uncorrected))
        corrections = [(action, action.correction(self, draft)) for action in plan]
        for action, correction in corrections:
            keys[action.owner, action.name] |= correction
        return _overlay(keys) if any(keys for _, keys in corrections) else uncorrected

    def under(self, overlay: Overlay) -> "Candidates":
        """The typical night with an overlay applied. The run-time model is not fitted again."""
        day = self.day.with_scenario(overlay)
        return Candidates(day, Medians.of(day, self.medians.model), self.question)

    def _keys(self, owner: str, name: str, actions: Plan) -> dict[str, Any]:
        batch, keys = self.day.batch, dict[str, Any]()
        for action in sorted(actions):
            keys |= action.overlay(self, actions)
        written = batch.levers_of(name) if owner == "job" else batch.hosts[name].levers
        used = {action.choice(action.lever) for action in actions}
        left = (each for each in written or () if kind_of(owner, each).choice(each) not in used)
        return keys | {"levers": tuple(left)}

    @cached_property
    def _of_hosts(self) -> list[Action]:
        offered = (
            kind_of("host", it).offered(key, name, it, self) for key, name, it in self.host_levers
        )
        return list(filter(None, offered))

    def _of_job(self, name: str) -> Iterator[Action]:
        if self.job(name).external or self._left(name):
            return
        node = self.problem.graph.node[name]
        for index, lever in enumerate(self.levers(name)):
            if action := kind_of("job", lever).offered((node, index), name, lever, self):
                yield action


def _overlay(keys: dict[tuple[str, str], dict[str, Any]]) -> Overlay:
    hosts = {name: Host(**own) for (owner, name), own in keys.items() if owner == "host"}
    jobs = {name: Job(**own) for (owner, name), own in keys.items() if owner == "job"}
    return Overlay.from_dict({key: it for key, it in {"hosts": hosts, "jobs": jobs}.items() if it})
