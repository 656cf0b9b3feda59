from collections.abc import Iterator, Sequence

from restart_dask.formats.imported import Imported
from restart_dask.model.errors import some_of
from restart_dask.views.report.parts import Part, Table, Tile, Tiles


def parts(imported: Imported, tables: Sequence[Table]) -> Iterator[Part]:
    graph, unknown = imported.batch.graph, len(imported.unknown_runtimes)
    yield Tiles(
        [
            Tile("Jobs", f"{len(imported.batch.jobs):,}"),
            Tile("Tries in the history", f"{len(imported.history):,}"),
            Tile("Without a run time", f"{unknown:,}", is_warning=unknown > 0),
        ]
    )
    yield from tables

    def waits_for(name: str) -> str:
        before = graph.predecessors.of(graph.node[name]).tolist()
        return some_of((graph.names[node] or "a group" for node in before), 3)

    rows = [
        (name, job.process or "", job.host or "", job.start or "", waits_for(name))
        for name, job in imported.batch.jobs.items()
    ]
    yield Table("Every job", ("job", "process", "host", "not before", "waits for"), rows)
