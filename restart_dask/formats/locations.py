"""An input is a path or the URL of a database, whose password nothing may show."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

NOTIFY_VARIABLE = "RESTART_DASK_NOTIFY"
"""It holds the URLs for alerts, with their secrets, so no job or command inherits it."""

_URL = re.compile(r"[a-z][\w+.:-]+:/", re.IGNORECASE)
_SQLITE = re.compile(r"sqlite(?:\+\w+)?:///", re.IGNORECASE)
_OF_A_SERVICE = re.compile(r"(?!\w*sql|postg|maria|oracle|tcp|tls)[a-z]\w+://", re.IGNORECASE)
"""Neither a database's nor a scheduler's. Any part of a URL for alerts may be its token."""
_IN_QUERY = re.compile(r"(?<=[?&])(\w*password|pwd)=([^&]*)&?", re.IGNORECASE)
# Up to the last @, since people do not escape the passwords that they paste.
_BEFORE_HOST = re.compile(r"([^/]*/+[^:/]*):(.*)@", re.DOTALL)
_SECRET = re.compile(
    r"""(?:^|//|:/) [^:/\\]* : (?!\\|//) (?P<before_host> .* ) @
      | :/+ [^:/@\[]* : (?!\d*(?:[/?,;]|$)) (?P<as_port> .* )
      | (?:password|pwd) \s* (?:=|%3d) \s* (?P<named> .* )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
"""Where a password stands in a URL that is mistyped or cut short, or in libpq's own notation."""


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
    """An input as a message may name it.

    >>> shown("host=db password=s3cret"), shown("postgresql//ann:s3cret@db")
    ('host=db password=***', 'postgresql//ann:***@db')
    """
    if service := _OF_A_SERVICE.match(location):
        return f"{service[0]}***"
    public = split_password(location)[0] if is_url(location) else location
    return _SECRET.sub(_starred, public)


def _starred(match: re.Match[str]) -> str:
    first, last = match.span(match.lastgroup or 0)
    return f"{match.string[match.start() : first]}***{match.string[last : match.end()]}"


def without_passwords(message: str, arguments: Iterable[str]) -> str:
    """For a message that may repeat any argument, as one on a wrong command line does."""
    for argument in arguments:
        text = argument.partition("=")[2] if argument.startswith("-") else argument
        for spelt in (text, repr(text)[1:-1]):
            message = message.replace(spelt, shown(spelt))
    # Taken for a path, a URL loses a slash and may lose its end.
    return re.sub(r"(:/[^:/\s]*:)\S*@", r"\1***@", message)
