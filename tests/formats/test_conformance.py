"""The short form of `benchmarks.conformance`: runs that real schedulers made, read again."""

import pytest

from benchmarks.conformance.scoring import RESULTS, scores


@pytest.mark.parametrize("session", sorted(path.name for path in RESULTS.iterdir()))
def test_real_runs_are_replayed_and_their_reruns_predicted(session):
    found = list(scores(RESULTS / session))
    assert found
    assert [it for it in found if not (it.is_replayed and it.is_predicted) or it.is_flagged] == []
