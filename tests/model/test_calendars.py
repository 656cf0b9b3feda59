import datetime as dt

import pytest

from restart_dask.model.batch import Batch
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError

MAY = [dt.date(2027, 5, day) for day in range(1, 32)]  # Begins on a Saturday.


@pytest.mark.parametrize(
    ("calendar", "days"),
    [
        ("* * mon", [3, 10, 17, 24, 31]),
        ("1,L * *", [1, 31]),
        ("15 jun *", []),
        ("* * fri#2", [14]),
        ({"cron": ["2 * *", "* * tue#1"]}, [2, 4]),
        ({"business_day": [1, -1]}, [3, 31]),
        ({"business_day": -1, "holidays": "NYSE"}, [28]),
        ({"business_day": 2, "holidays": "2027-05-03"}, [5]),
        ({"cron": "* * mon", "holidays": "US"}, [3, 10, 17, 24]),
        ({"dates": ["2027-05-31", "2027-05-09"], "holidays": "US"}, [9, 31]),
        ({"cron": "L * *", "offset": 1}, [30]),
        ({"dates": []}, []),
        ({"cron": "1-7 * *", "only": "* * mon"}, [3]),
        ({"cron": "* * sun", "exclude": {"dates": "2027-05-09"}}, [2, 16, 23, 30]),
    ],
)
def test_the_dates_of_a_calendar(calendar, days):
    assert [date.day for date in MAY if date in Calendar.model_validate(calendar)] == days


@pytest.mark.parametrize(
    ("days", "cause"),
    [
        ("month_ends", "did you mean 'month_end'"),
        ("mon-fri", r"such as '\* \* mon-fri'"),
        ("* * funday", "not a cron day pattern"),
        ({"holidays": "NYSEE"}, "did you mean 'NYSE'"),
        ({"business_day": 0}, "count from 1"),
    ],
)
def test_a_bad_calendar_is_refused(days, cause):
    with pytest.raises(InputError, match=rf"jobs\.a\.days.*{cause}"):
        Batch.from_dict({"calendars": {"month_end": "L * *"}, "jobs": {"a": {"days": days}}})


def test_a_job_that_is_not_scheduled_is_passed_through():
    batch = Batch.from_dict(
        {
            "days": "* * mon-fri",
            "calendars": {"month_end": {"business_day": -1}},
            "jobs": {"a": {}, "b": {"after": "a", "days": "month_end"}, "c": {"after": "b"}},
        }
    )
    assert batch.on(MAY[30]).jobs["c"].after == ("b",)
    assert batch.on(MAY[27]).jobs["c"].after == ("a",)
    assert not batch.on(MAY[0]).jobs
    assert [batch.runs_on(date) for date in MAY[:3]] == [False, False, True]
