"""A read-only look at the metadata database, whose columns differ from release to release."""

import datetime as dt
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from restart_dask.formats.locations import is_url, split_password
from restart_dask.model.errors import InputError

_CONNECT_SECONDS = 10


class Database:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._inspector = sa.inspect(connection)

    def has(self, table: str) -> bool:
        return self._inspector.has_table(table)

    def rows(self, table: str, *columns: str) -> Iterator[sa.Row[*tuple[Any, ...]]]:
        """A column is the first that exists of some names, as in ``created_at last_updated``.

        A missing column is null, and a missing table is empty.
        """
        if not self.has(table):
            return
        types = {column["name"]: column["type"] for column in self._inspector.get_columns(table)}
        selected = []
        for names in map(str.split, columns):
            name = next((name for name in names if name in types), None)
            selected.append((sa.column(name, types[name]) if name else sa.null()).label(names[0]))
        query = sa.select(*selected).select_from(sa.table(table))
        try:
            yield from self._connection.execute(query.execution_options(yield_per=10_000))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"a value in the table `{table}` cannot be read: {error}") from None


def seconds(moment: dt.datetime | None) -> float | None:
    """Since the epoch. SQLite holds UTC without saying so."""
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() if moment else None


@contextmanager
def opened(location: str) -> Iterator[Database]:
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


def _engine(location: str) -> sa.Engine:
    if not is_url(location):
        uri = f"{Path(location).resolve().as_uri()}?mode=ro"
        return sa.create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True))
    public, password = split_password(location)
    try:
        url = sa.make_url(public)
    except (ArgumentError, ValueError):
        raise InputError("expected a URL such as postgresql://USER@HOST/DATABASE") from None
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError("only SQLite and PostgreSQL databases can be read")
    settings = {"connect_timeout": str(_CONNECT_SECONDS), **url.query}
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg", query=settings),
            connect_args={"password": password} if password else {},
            isolation_level="REPEATABLE READ",
            execution_options={"postgresql_readonly": True},
        )
    except ImportError:
        raise InputError("PostgreSQL needs: pip install 'restart-dask[postgres]'") from None
    except ArgumentError as error:
        raise InputError(f"the URL cannot be used: {error}") from None
