import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.model.clock import Clock, parse_zone
from restart_dask.model.errors import InputError

HOUR = 3600


def day(date, zone="UTC", opens="18:00"):
    clock = Clock(parse_zone(zone), opens and dt.time.fromisoformat(opens))
    return clock.day(dt.date.fromisoformat(date))


@pytest.mark.parametrize(
    ("time", "hours"),
    [("18:00", 0), ("23:30", 5.5), ("02:00", 8), ("2am", 8), ("7:30 PM", 1.5), ("12am", 6),
     ("17:00", 23), ("02:00+1d", 32), ("19:00+1d", 25), ("+5400s", 1.5), ("-1h", -1),
     ("22:00 Europe/London", 3), ("9 am Asia/Tokyo", 6), ("02:00+1d utc", 32), ("7 pm", 1)],
)  # fmt: skip
def test_a_time_is_its_first_occurrence_once_the_day_opens(time, hours):
    assert day("2026-06-01").seconds(time) == hours * HOUR


@pytest.mark.parametrize("time", ["25:00", "1900", "7", "13pm", "12:60", "soon"])
def test_what_is_no_time(time):
    with pytest.raises(InputError, match="is not a time"):
        day("2026-06-01").seconds(time)


def test_a_clock_time_needs_an_opening():
    with pytest.raises(InputError, match="--opens"):
        day("2026-06-01", opens=None).seconds("02:00")


def test_the_window_shrinks_and_grows_with_the_clocks():
    spring, autumn = (day(date, "Europe/London", "23:30") for date in ("2026-03-28", "2026-10-24"))
    assert (spring.seconds("06:30"), autumn.seconds("06:30")) == (6 * HOUR, 8 * HOUR)
    assert spring.moment(7 * HOUR).time() == dt.time(7, 30)


def test_a_skipped_time_moves_on_and_a_repeated_one_is_the_first():
    spring, autumn = (day(date, "Europe/Berlin") for date in ("2026-03-28", "2026-10-24"))
    assert spring.moment(spring.seconds("02:30")).time() == dt.time(3, 30)
    assert autumn.seconds("02:30") == 8.5 * HOUR


@given(
    st.datetimes(dt.datetime(2026, 1, 1), dt.datetime(2027, 1, 1), timezones=st.just(dt.UTC)),
    st.sampled_from(["America/New_York", "Europe/Berlin", "Australia/Lord_Howe"]),
    st.times(),
)
def test_every_moment_is_in_exactly_one_day(moment, zone, opens):
    clock = Clock(parse_zone(zone), opens.replace(microsecond=0, fold=0))
    open_day = clock.day_at(moment)
    following = clock.day(open_day.date + dt.timedelta(1))
    assert open_day.opening <= moment.timestamp() < following.opening


def test_a_zone_is_found_in_any_case_and_suggested_when_misspelt():
    assert parse_zone("europe/london").key == "Europe/London"
    with pytest.raises(InputError, match="did you mean 'Europe/London'"):
        parse_zone("Europe/Londn")
