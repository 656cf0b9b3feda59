import pytest

from restart_dask.formats.locations import shown, without_passwords

URL = "postgresql://ann:s3cret@db/airflow"


@pytest.mark.parametrize(
    "mistyped",
    [
        f" {URL}",
        f"CONN={URL}",
        "postgresql//ann:s3cret@db",
        "postgresql://ann:s3cret/airflow",
        "ann:s3cret@db/airflow",
        "host=db password=s3cret",
        "mssql://db;pwd=s3cret",
    ],
)
def test_a_mistyped_url_is_refused_without_its_password(cli, mistyped):
    error = cli("forecast", mistyped).error
    assert "***" in error
    assert "s3cret" not in error


@pytest.mark.parametrize(
    "location", ["C:\\a@b\\x.jil", "runs/12:30.csv", "postgresql://[::1]:5432/airflow"]
)
def test_what_has_no_password_is_shown_whole(location):
    assert shown(location) == location


def test_a_message_may_repeat_any_argument():
    message = f"unknown option --x={URL}; no folder /tmp/postgresql:/ann:s3cret@db"
    assert without_passwords(message, [f"--x={URL}"]) == (
        "unknown option --x=postgresql://ann@db/airflow; no folder /tmp/postgresql:/ann:***@db"
    )
