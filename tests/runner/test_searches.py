import runpy
from pathlib import Path

from restart_dask.api.run import run

SEARCHES = Path(__file__).parents[2] / "pipelines" / "searches"


def test_search_completes_its_square():
    latin = runpy.run_path(SEARCHES / "latin.py")
    given = latin["puzzle"](9, 50, 1)
    square = latin["solve"](9, given)
    assert given.items() < square.items()
    for line in range(9):
        assert (
            {square[line, n] for n in range(9)}
            == {square[n, line] for n in range(9)}
            == {*range(9)}
        )


def test_searches_are_restartable_and_begin_without_a_policy():
    steps = run(SEARCHES / "batch.yaml", dry_run=True).would_run
    assert [step.rules.restartable for step in steps] == [True] * 4 + [False]
    assert not any(step.rules.policy for step in steps)
