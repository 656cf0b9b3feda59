from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.model.errors import InputError
from restart_dask.model.units import format_duration, parse_duration, parse_fraction


@pytest.mark.parametrize(
    "written",
    [5400, 5400.0, "5400", "5400s", "90m", "1h30m", "1H 30M", "1.5 hours", "01:30:00", "1:30:00",
     "90 min", "5400000ms", " 90m ", timedelta(minutes=90)],
)  # fmt: skip
def test_every_spelling_of_a_duration(written):
    assert parse_duration(written) == 5400


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("-5m", "negative"),
        (-1, "negative"),
        ("01:30", "could be hours or minutes"),
        ("1h30", "not a duration"),
        ("3 fortnights", "not a duration"),
        (True, "not a duration"),
        ("", "not a duration"),
        ("nan", "at most"),
        (10**400, "at most"),
    ],
)
def test_what_is_no_duration(written, cause):
    with pytest.raises(InputError, match=cause):
        parse_duration(written)


@given(st.floats(0, 1e9))
def test_a_formatted_duration_reads_back(seconds):
    precision = 0.5 if seconds >= 60 else max(1e-9, seconds * 1e-3)
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, abs=precision)


def test_a_share_is_a_percentage_or_a_fraction():
    assert parse_fraction("50%") == parse_fraction(0.5) == parse_fraction(" 50 %") == 0.5
    with pytest.raises(InputError, match="write it as 50%"):
        parse_fraction(50)
