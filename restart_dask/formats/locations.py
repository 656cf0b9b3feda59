"""An input is a path or the URL of a database, whose password nothing may show."""

import re
from urllib.parse import unquote

_URL = re.compile(r"[a-z][\w+.:-]+:/", re.IGNORECASE)
_SQLITE = re.compile(r"sqlite(?:\+\w+)?:///", re.IGNORECASE)
_IN_QUERY = re.compile(r"(?<=[?&])(\w*password|pwd)=([^&]*)&?", re.IGNORECASE)
# Up to the last @, since people do not escape the passwords that they paste.
_BEFORE_HOST = re.compile(r"([^/]*/+[^:/]*):(.*)@", re.DOTALL)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def as_path_if_local(location: str) -> str:
    """A SQLite URL is only another way to name a file."""
    return _SQLITE.sub("", location, count=1) if _SQLITE.match(location) else location


def split_password(url: str) -> tuple[str, str]:
    """The URL without its password, and the password.

    >>> split_password("postgresql://ann:p@ss@db/airflow")
    ('postgresql://ann@db/airflow', 'p@ss')
    """
    named = {key.lower(): value for key, value in _IN_QUERY.findall(url)}
    public = _IN_QUERY.sub("", url).rstrip("?&")
    if before_host := _BEFORE_HOST.match(public):
        return f"{before_host[1]}@{public[before_host.end() :]}", unquote(before_host[2])
    return public, unquote(named.get("password", ""))


def shown(location: str) -> str:
    return split_password(location)[0] if is_url(location) else location
