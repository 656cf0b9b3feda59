"""A read-only look at the metadata database, whose columns differ from release to release."""

import datetime as dt
import json
import re
import sqlite3
from collections import namedtuple
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from restart_dask.formats.locations import is_url, split_password
from restart_dask.model.errors import InputError

_CONNECT_SECONDS = 10
_ROWS_A_FETCH = 10_000
_POSTGRESQL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)


class Database:
    """One connection, in the SQL that SQLite and PostgreSQL share."""

    def __init__(self, cursor: Callable[[], Any], columns_query: str) -> None:
        self._cursor, self._columns_query = cursor, columns_query

    def execute(self, query: str) -> Iterator[Any]:
        with closing(self._cursor()) as cursor:
            cursor.execute(query)
            while rows := cursor.fetchmany(_ROWS_A_FETCH):
                yield from rows

    def columns(self, table: str) -> set[str]:
        """Empty where there is no such table."""
        return {name for (name,) in self.execute(self._columns_query.format(table=table))}

    def rows(self, table: str, *columns: str, since: float | None = None) -> Iterator[Any]:
        """A column is the first that exists of some names, as in ``created_at last_updated``.

        A missing column is null, and a missing table is empty. With `since`, the rows are those
        of DAG runs that had not ended by then.
        """
        if not (present := self.columns(table)):
            return
        choices = [column.split() for column in columns]
        chosen = (next((f'"{n}"' for n in names if n in present), "NULL") for names in choices)
        query = f"SELECT {', '.join(chosen)} FROM {table}"
        if since is not None and "end_date" in present:
            moment = dt.datetime.fromtimestamp(since, dt.UTC).isoformat(" ", "seconds")
            recent = f"WHERE end_date IS NULL OR end_date >= '{moment}'"
            if "run_id" in present and table != "dag_run":
                recent = f"WHERE (dag_id, run_id) IN (SELECT dag_id, run_id FROM dag_run {recent})"
            query = f"{query} {recent}"
        row = namedtuple("row", [names[0] for names in choices])  # type: ignore[misc]
        yield from map(row._make, self.execute(query))


def seconds(moment: dt.datetime | str | None) -> float | None:
    """Since the epoch. SQLite holds text, in UTC without saying so."""
    if moment is None:
        return None
    try:
        at = moment if isinstance(moment, dt.datetime) else dt.datetime.fromisoformat(moment)
    except (ValueError, TypeError):
        raise InputError(f"the database holds {moment!r:.60} in place of a time") from None
    return at.replace(tzinfo=at.tzinfo or dt.UTC).timestamp()


def document(value: Any) -> Any:
    """The content of a JSON column, which only PostgreSQL hands over parsed."""
    return json.loads(value) if isinstance(value, str | bytes) else value


@contextmanager
def opened(location: str) -> Iterator[Database]:
    """The database at a path or a URL. Whatever goes wrong with it is an `InputError`."""
    with (_postgresql if is_url(location) else _sqlite)(location) as database:
        if not (database.columns("serialized_dag") and database.columns("task_instance")):
            raise InputError("this is no database of Airflow 2 or 3: `serialized_dag` is missing")
        yield database


@contextmanager
def _sqlite(path: str) -> Iterator[Database]:
    uri = f"{Path(path).resolve().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            yield Database(connection.cursor, "SELECT name FROM pragma_table_info('{table}')")
    except sqlite3.Error as error:
        raise _unreadable(error) from None


@contextmanager
def _postgresql(url: str) -> Iterator[Database]:
    public, password = split_password(url)
    if not (scheme := _POSTGRESQL.match(public)):
        raise InputError("only SQLite and PostgreSQL are read: postgresql://USER@HOST/DATABASE")
    try:
        import psycopg
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise InputError("PostgreSQL needs a driver: pip install 'psycopg[binary]'") from None
    try:
        settings: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS}
        settings["password"] = password or None
        settings |= conninfo_to_dict(f"postgresql://{public[scheme.end() :]}")
        with closing(psycopg.connect(**settings)) as connection:
            connection.read_only = True
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            yield Database(
                # A cursor with a name leaves its rows on the server until they are fetched.
                lambda: connection.cursor("rows"),
                "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass('{table}')",
            )
    except psycopg.Error as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(f"the database cannot be read: {cause}")
