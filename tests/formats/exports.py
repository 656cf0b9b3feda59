"""Looking at an imported batch as a night of clock times."""

from restart_dask.api.forecast import forecast
from restart_dask.api.inputs import InputOptions, reading

MONDAY, FRIDAY, SATURDAY = "2027-01-04", "2027-01-08", "2027-01-09"


def night_of(sources, **options):
    with reading(InputOptions(**{"date": MONDAY} | options)) as inputs:
        return inputs.batch_day(sources)


def clock_times(sources, minutes=None, **options):
    """Each job that runs, as ``Mon 22:00-22:10``. A job takes 10 minutes unless `minutes` says."""
    overlay = {"jobs": {name: {"runtime": 60 * m} for name, m in (minutes or {}).items()}}
    options = {"date": MONDAY, "default_runtime": "10m"} | options
    given = [*sources, overlay] if isinstance(sources, list) else [sources, overlay]
    day = night_of(given, **options).clock
    return {
        name: f"{day.moment(job['start']):%a %H:%M}-{day.moment(job['end']):%H:%M}"
        for name, job in forecast(given, **options).to_json()["jobs"].items()
    }


def told(night, kind):
    """The texts of the notes of one kind."""
    return "\n".join(note.text for note in night.notes if note.kind == kind)


def jil(**jobs):
    return "".join(f"insert_job: {name}\n{attributes}\n\n" for name, attributes in jobs.items())


def at(times, days="all"):
    return f'date_conditions: 1  days_of_week: {days}  start_times: "{times}"\n'
