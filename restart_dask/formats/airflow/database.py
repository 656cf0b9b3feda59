"""A read-only look at the metadata database, whose columns differ from release to release.

Only what SQLAlchemy 1.4 and 2 share is used, since Airflow 2 installs the former.
"""

import datetime as dt
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from restart_dask.formats.locations import is_url, split_password
from restart_dask.model.errors import InputError

_CONNECT_SECONDS = 10
_ROWS_A_FETCH = 10_000


class Database:
    """One connection to the metadata database."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._inspector = sa.inspect(connection)

    def has(self, table: str) -> bool:
        return self._inspector.has_table(table)

    def rows(self, table: str, *columns: str, since: float | None = None) -> Iterator[Any]:
        """A column is the first that exists of some names, as in ``created_at last_updated``.

        A missing column is null, and a missing table is empty. With `since`, the rows are those
        of DAG runs that had not ended by then.
        """
        if not self.has(table):
            return
        types = {column["name"]: column["type"] for column in self._inspector.get_columns(table)}
        selected = []
        for names in map(str.split, columns):
            name = next((name for name in names if name in types), None)
            selected.append((sa.column(name, types[name]) if name else sa.null()).label(names[0]))
        query = sa.select(*selected).select_from(sa.table(table))
        if since is not None:
            query = query.where(_is_recent(since, by_run="run_id" in types and table != "dag_run"))
        try:
            yield from self._connection.execute(query.execution_options(yield_per=_ROWS_A_FETCH))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"a value in the table `{table}` cannot be read: {error}") from None


def _is_recent(since: float, *, by_run: bool) -> Any:
    end = sa.column("end_date", sa.DateTime(timezone=True))
    recent = sa.or_(end.is_(None), end >= dt.datetime.fromtimestamp(since, dt.UTC))
    if not by_run:
        return recent
    key = (sa.column("dag_id", sa.Text()), sa.column("run_id", sa.Text()))
    return sa.tuple_(*key).in_(sa.select(*key).select_from(sa.table("dag_run")).where(recent))


def seconds(moment: dt.datetime | None) -> float | None:
    """Since the epoch. SQLite holds UTC without saying so."""
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() if moment else None


@contextmanager
def opened(location: str) -> Iterator[Database]:
    """The database at a path or a URL. Whatever goes wrong with it is an `InputError`."""
    engine = _engine(location)
    try:
        with engine.connect() as connection:
            database = Database(connection)
            if not database.has("serialized_dag") or not database.has("task_instance"):
                raise InputError(
                    "this is no database of Airflow 2 or 3: `serialized_dag` is missing"
                )
            yield database
    except DBAPIError as error:
        cause = str(error.orig).strip().partition("\n")[0]
        raise InputError(f"the database cannot be read: {cause}") from None
    finally:
        engine.dispose()


def _engine(location: str) -> Engine:
    if not is_url(location):
        uri = f"{Path(location).resolve().as_uri()}?mode=ro"
        return sa.create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True))
    public, password = split_password(location)
    try:
        url = make_url(public)
    except (ArgumentError, ValueError):
        raise InputError("expected a URL such as postgresql://USER@HOST/DATABASE") from None
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError("only SQLite and PostgreSQL databases can be read")
    is_old = sa.__version__.startswith("1.")
    driver = "psycopg" if not is_old and find_spec("psycopg") else "psycopg2"
    settings = {"connect_timeout": str(_CONNECT_SECONDS), **url.query}
    try:
        return sa.create_engine(
            url.set(drivername=f"postgresql+{driver}", query=settings),
            connect_args={"password": password} if password else {},
            isolation_level="REPEATABLE READ",
            execution_options={"postgresql_readonly": True},
        )
    except ImportError:
        package = "psycopg2-binary" if is_old else "'restart-dask[postgres]'"
        raise InputError(f"PostgreSQL needs: pip install {package}") from None
    except ArgumentError as error:
        raise InputError(f"the URL cannot be used: {error}") from None
