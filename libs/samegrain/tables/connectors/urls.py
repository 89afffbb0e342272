"""The URLs of tables, and how they are shown without their secrets. Light to import."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from samegrain.errors import InvalidInput

POSTGRESQL = ("postgresql", "postgres")
DATABASE_FILES = ("sqlite", "duckdb")
BUCKETS = ("s3", "s3a", "gs", "az", "abfs", "abfss")
CONNECTION = "connection"
"""The scheme of what a coordinator reaches by a name that its operator gave."""
Choice = str | Sequence[str] | None
"""Tables or queries: one for all the databases among some inputs, or one for each."""

_SCHEME = re.compile(r"([a-z][a-z0-9+.:-]+):/", re.IGNORECASE)  # one slash, since `Path` drops the second
_PARAMETERS = re.compile(r"\?(?=[\w.-]+=)")  # any other ? is a glob's
_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d+)?"
# A password with a raw / or @ would be taken in part for a host or a path, and be shown. These refuse it.
_FORMS = {
    POSTGRESQL: (
        rf"(?:(?P<user>[^@/]*)@)?(?P<host>{_HOST}(?:,{_HOST})*)(?:/(?P<path>[^@?]*))?(?:\?(?P<parameters>[^@]*))?",
        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %2F for / and %40 for @ in a password or a parameter",
    ),
    DATABASE_FILES: (r"/(?P<path>[^?]+)(?:\?(?P<parameters>.*))?", "{}:///FILE, or {}:////FILE from the root"),
    (*BUCKETS, CONNECTION): (
        rf"(?P<host>[\w.-]+(?:@[\w.-]+\.core\.windows\.net)?)(?:/(?P<path>.*?))?"
        rf"(?:{_PARAMETERS.pattern}(?P<parameters>.*))?",
        "{}://NAME/PATH, with no keys before the name",
    ),
}
_PUBLIC = {"table", "query", "host", "port", "dbname", "user", "sslmode", "region", "endpoint", "allow_http"}
"""The parameters that may be shown. Any other may be a secret."""


@dataclass(frozen=True, kw_only=True)
class Url:
    scheme: str
    user: str = field(default="", repr=False)
    """USER:PASSWORD, as it was typed."""
    host: str = ""
    """Or the bucket, or the connection's name."""
    path: str = ""
    """Without its first slash."""
    parameters: dict[str, str] = field(default_factory=dict, repr=False)
    """The driver's, decoded."""
    table: str = ""
    query: str = ""
    alias: str = ""
    """Shown in place of its `name`."""

    @property
    def is_database(self) -> bool:
        return self.scheme in (*POSTGRESQL, *DATABASE_FILES)

    @property
    def name(self) -> str:
        """For messages, reports and jobs. It ends in the table's name, as a path ends in a file's."""
        table = "query" if self.query else self.table.replace('"', "").replace(".", "/")
        return self.alias or "/".join(filter(None, [f"{self.scheme}://{self.host}", self.path, table]))

    def spelled(self, *, secrets: bool) -> str:
        user = self.user if secrets else self.user.partition(":")[0]
        chosen = {name: value for name, value in (("table", self.table), ("query", self.query)) if value}
        parameters = "&".join(
            f"{_quoted(name)}={_quoted(value)}"
            for name, value in (self.parameters | chosen).items()
            if secrets or name in _PUBLIC
        )
        return f"{self.scheme}://{user and f'{user}@'}{self.host}/{self.path}{parameters and f'?{parameters}'}"

    def scrubbed(self, message: str) -> str:
        """What a driver said, without any secret that it may have quoted."""
        password = self.user.partition(":")[2]
        hidden = [value for name, value in self.parameters.items() if name not in _PUBLIC and len(value) > 3]
        for secret in sorted({password, unquote(password), *hidden, *map(_quoted, hidden)} - {""}, key=len)[::-1]:
            message = message.replace(secret, "***")
        return re.sub(r"(\w://[^\s?]*)\?[^\s)]*", r"\1", message)


def _quoted(text: str) -> str:
    return quote(text, safe="{}", errors="surrogateescape")


def is_url(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and bool(_SCHEME.match(os.fspath(path)))


def is_connection(path: object) -> bool:
    return isinstance(path, str) and path.lower().startswith(f"{CONNECTION}://")


def parse(path: object) -> Url | None:
    """None for anything but a URL. No error repeats the text, which may hold a password."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if not (start := _SCHEME.match(text)):
        return None
    scheme = start[1].lower()
    pattern, form = next((own for schemes, own in _FORMS.items() if scheme in schemes), ("", ""))
    if not pattern:
        known = ", ".join(f"{name}://" for name in ("s3", "gs", "az", "postgresql", *DATABASE_FILES))
        raise InvalidInput(f"{_start(text)} is neither a local path nor one of {known}.", "INVALID_URL")
    if "\0" in text or not (found := re.fullmatch(f"/{pattern}", text[start.end() :], re.DOTALL)):
        raise InvalidInput(f"A {scheme} URL has the form {form.replace('{}', scheme)}.", "INVALID_URL")
    parts = found.groupdict("")
    pairs = [pair.partition("=") for pair in parts.pop("parameters").split("&") if pair]
    if not all(equals for _, equals, _ in pairs):
        raise InvalidInput(f"The parameters of a {scheme} URL are NAME=VALUE, with %26 for &.", "INVALID_URL")
    parameters = {unquote(name): unquote(value) for name, _, value in pairs}
    table, query = parameters.pop("table", ""), parameters.pop("query", "")
    if table and query:
        raise _invalid("A URL names a table or a query, not both.")
    return Url(scheme=scheme, **parts, parameters=parameters, table=table, query=query)


def shown(text: str) -> str:
    """The name of a URL, and any other text as it is, unless it is libpq's list of settings."""
    try:
        url = parse(text)
    except InvalidInput:
        return _start(text)
    return url.name if url else re.sub(r"(?is)\b(password\s*=).*", r"\1***", text)


def _start(text: str) -> str:
    return f"{text.partition(':')[0]}://..."


def without_secrets(text: str) -> str:
    """For a command that is shown. It still runs where the environment holds the password."""
    return url.spelled(secrets=False) if (url := parse(text)) else text


def with_tables(inputs: Sequence[Any], table: Choice = None, query: Choice = None) -> list[Any]:
    """The inputs, with the tables or the queries put into the URLs of those databases that name none."""
    if table and query:
        raise _invalid("Give --table or --query, not both. To mix them, end a URL in ?table=NAME.")
    option, given = ("query", query) if query else ("table", table)
    values = [given] if isinstance(given, str) else [*(given or ())]
    urls = {at: url for at, own in enumerate(inputs) if (url := parse(own)) and _lacks_table(url)}
    if not values:
        return [*inputs]
    if not all(isinstance(value, str) and value for value in values):
        raise _invalid(f"--{option} takes text that is not empty.")
    if not urls:
        raise _invalid(f"--{option} is for an input that is a database, such as postgresql://HOST/DATABASE.")
    if len(values) not in (1, len(urls)):
        raise _invalid(f"Give --{option} once, or once for each database.")
    chosen = dict(zip(urls, values * len(urls), strict=False))
    return [_naming(own, option, chosen[at]) if at in chosen else own for at, own in enumerate(inputs)]


def with_out_table(output: str, table: str | None) -> str:
    if not table:
        return output
    if not ((url := parse(output)) and _lacks_table(url)):
        raise _invalid("--out-table is for an output that is a database, such as -o postgresql://HOST/DATABASE.")
    return _naming(output, "table", table)


def _lacks_table(url: Url) -> bool:
    return (url.is_database or (url.scheme == CONNECTION and not url.path)) and not (url.table or url.query)


def _naming(url: str, option: str, value: str) -> str:
    return f"{url}{'&' if _PARAMETERS.search(url) else '?'}{option}={_quoted(value)}"


def _invalid(message: str) -> InvalidInput:
    return InvalidInput(message, "INVALID_OPTIONS")
