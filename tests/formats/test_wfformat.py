import json

import pytest

from restart_dask.api.inputs import load
from restart_dask.model.errors import InputError


def instance(tasks, runs):
    workflow = {"specification": {"tasks": tasks}, "execution": {"tasks": runs}}
    return json.dumps({"schemaVersion": "1.5", "workflow": workflow}, indent=1)


def test_tasks_are_joined_on_id_and_a_missing_run_is_unknown(write):
    tasks = [{"id": "a", "name": "x", "children": ["b"]}, {"id": "b", "name": "x"}]
    jobs = load(write("w.json", instance(tasks, [{"id": "a", "runtimeInSeconds": 0}]))).jobs
    assert (jobs["a"].runtime, jobs["b"].runtime, jobs["b"].after) == (0, None, ("a",))


@pytest.mark.parametrize(
    ("tasks", "runs", "cause"),
    [
        ([{"id": "a"}, {"id": "a"}], [], r"line \d+, .*duplicate id 'a'"),
        ([{"id": "a", "children": ["b"]}], [], "'b', a child of 'a', is not in"),
        ([{"id": "a", "parents": ["b"]}], [], "unknown job 'b'"),
        ([{"id": "a"}], [{"id": "a", "runtimeInSeconds": -1}], r"line \d+, .*negative"),
    ],
)
def test_a_broken_instance_is_refused(write, tasks, runs, cause):
    with pytest.raises(InputError, match=rf"w\.json.*{cause}"):
        load(write("w.json", instance(tasks, runs)))


def test_every_public_workflow_is_read_whole(shared):
    paths = sorted((shared / "data/wfformat").glob("*.json"))
    assert paths
    for path in paths:
        tasks = json.loads(path.read_text())["workflow"]["specification"]["tasks"]
        jobs = load(path).jobs
        assert {name: set(job.after) for name, job in jobs.items()} == {
            task["id"]: set(task["parents"]) for task in tasks
        }
        assert all(job.runtime is not None for job in jobs.values())


def test_run_times_in_the_wrong_shape_are_not_dropped(write):
    workflow = {"specification": {"tasks": [{"id": "a"}]}, "execution": [{"id": "a"}]}
    with pytest.raises(InputError, match=r"workflow\.execution: expected a mapping"):
        load(write("w.json", json.dumps({"workflow": workflow})))
