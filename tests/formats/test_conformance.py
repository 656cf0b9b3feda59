"""The short form of `benchmarks.conformance`: runs that real schedulers made, read again."""

import pytest

from benchmarks.conformance.scoring import RESULTS, scores


@pytest.mark.parametrize(("session", "step"), [("airflow2", 2), ("airflow3", 3)])
def test_real_runs_are_replayed_and_their_reruns_predicted(session, step):
    found = list(scores(RESULTS / f"{session}.json.xz", step))
    missed = [it for it in found if not (it.is_replayed and it.is_predicted)]
    assert len(missed) <= 1 < len(found)
    assert missed == [it for it in found if it.is_flagged]
