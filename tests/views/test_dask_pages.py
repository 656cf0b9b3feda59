"""What Dask's own pages show: they draw the scheduler's tasks, by label and state."""

from dask.utils import key_split
from distributed import SchedulerPlugin

import restart_dask
from restart_dask.parallel.clusters import local_cluster


def test_a_failed_job_has_erred_and_each_name_has_a_label_of_its_own(tmp_path):
    class Outcomes(SchedulerPlugin):
        def transition(self, key, start, finish, *args, **kwargs):
            if finish in ("memory", "erred"):
                outcomes[key_split(key)] = finish

    outcomes = {}
    names = ["load.eu", "load_eu", "load-eu", "load eu", "load-1", "load-2", "1,a", "1,b"]
    jobs = {name: {"command": "true"} for name in names} | {"fails": {"command": "exit 3"}}
    jobs["last"] = {"command": "sleep 1", "after": [{"any": ["fails", "load.eu"]}, *names]}
    with local_cluster(1, processes=False) as client:
        client.cluster.scheduler.add_plugin(Outcomes(), name="outcomes")
        run = restart_dask.run({"jobs": jobs}, state=tmp_path, client=client)
    outcomes.pop("gate", None)
    assert run.stopped is None
    assert outcomes.pop("fails") == "erred"
    assert [*outcomes.values()] == ["memory"] * (len(names) + 1)
