"""Tables on Postgres."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote, unquote, urlsplit

from psycopg import sql
from psycopg.errors import DuplicateDatabase

from recallcheck import EngineUnavailable
from recallcheck.driver import Address, Collection, Connection, Driver, EngineRefused
from recallcheck_adapters.pgvector.driver import (
    ABILITIES,
    TUNING,
    PostgresDriver,
    create_index,
    index_method,
)
from recallcheck_adapters.pgvector.psql import VERSIONS, identity
from recallcheck_adapters.pgvector.session import Sessions

_DATABASE_SECONDS = 60.0  # to create or drop one
# Keys are bytea: it sorts by code point under any locale, and may hold NUL. A search reads
# every vector and few bodies, so of a long row it is the body that goes out of line.
_CREATE = """
CREATE TABLE {table} (
    owner bytea NOT NULL,
    key bytea NOT NULL,
    micros bigint NOT NULL,
    body text NOT NULL,
    session text NOT NULL,
    stamp text NOT NULL,
    fields jsonb NOT NULL,
    length double precision NOT NULL,
    embedding vector({dim}) NOT NULL,
    PRIMARY KEY (owner, key)
);
ALTER TABLE {table} ALTER embedding SET STORAGE MAIN, ALTER body SET STORAGE EXTERNAL;
CREATE INDEX ON {table} (owner, micros, key);
COMMENT ON TABLE {table} IS {label}
"""
# Those of Postgres itself and of its extensions aside.
_TABLES = """
SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')
"""
_SCHEMAS = """
SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relname = %s AND relkind IN ('r', 'm') AND relispopulated AND nspname !~ '^pg_'
"""


class PostgresConnection(Connection):
    abilities = ABILITIES
    tuning = TUNING

    def __init__(self, address: Address, timeout: float) -> None:
        self._sessions = Sessions(address, timeout)

    def identify(self) -> tuple[str, str]:
        with self._sessions.direct() as client:
            return identity(client.execute(VERSIONS).fetchone())

    def label(self, name: str) -> str | None:
        with self._sessions.pooled() as client:
            found = client.execute(
                "SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class"
                " WHERE oid = to_regclass(%s)",
                [name],
            ).fetchone()
        return None if found is None else str(found[0])

    def create(self, collection: Collection, label: str) -> None:
        table = sql.Identifier(collection.name)
        with self._sessions.pooled() as client, client.transaction():
            client.execute(sql.SQL(_CREATE).format(table=table, dim=collection.dim, label=label))
            # IVFFlat takes its lists from the rows, so `settle` builds it.
            if not collection.exact and index_method(collection) == "hnsw":
                create_index(client, collection)

    def driver(self, collection: Collection) -> Driver:
        return PostgresDriver(self._sessions, collection)

    def drop(self, name: str) -> None:
        with self._sessions.pooled() as client:
            client.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(sql.Identifier(name)))

    def close(self) -> None:
        self._sessions.close()


def update_extension(address: Address) -> None:
    """A new library leaves each database with the old version's SQL objects until it is told."""
    with Sessions(address, _DATABASE_SECONDS).direct() as client:
        names = client.execute("SELECT datname FROM pg_database WHERE NOT datistemplate").fetchall()
    for [name] in names:
        url = _on_database(address, name)
        with Sessions(Address(url, [address.scheme]), _DATABASE_SECONDS).direct() as client:
            if client.execute("SELECT FROM pg_extension WHERE extname = 'vector'").rowcount:
                client.execute("ALTER EXTENSION vector UPDATE")


def _on_database(address: Address, name: str) -> str:
    """A `dbname` among the parameters would win over the path."""
    parts = urlsplit(address.url)
    kept = [one for one in parts.query.split("&") if unquote(one.partition("=")[0]) != "dbname"]
    return parts._replace(path=f"/{quote(name, safe='')}", query="&".join(kept)).geturl()


@contextmanager
def empty_database(address: Address, name: str) -> Iterator[str]:
    sessions, database = Sessions(address, _DATABASE_SECONDS), sql.Identifier(name)
    with sessions.direct() as client, suppress(DuplicateDatabase):
        client.execute(sql.SQL("CREATE DATABASE {}").format(database))
    try:
        url = _on_database(address, name)
        _confirm_it_leads_there(Address(url, [address.scheme]), name)
        yield url
    finally:
        with sessions.direct() as client:
            client.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(database))


def _confirm_it_leads_there(address: Address, name: str) -> None:
    """A pooler may know only its own list of databases, or send every name to one of them."""
    try:
        with Sessions(address, _DATABASE_SECONDS).direct() as client:
            reached = client.execute("SELECT current_database()").fetchone()
    except EngineUnavailable as error:
        raise EngineRefused(f"a new database cannot be reached: {error}") from None
    if reached != (name,):
        raise EngineRefused("the URL of a new database leads to another one")


def tables(address: Address) -> list[str]:
    with Sessions(address, _DATABASE_SECONDS).direct() as client:
        return [name for [name] in client.execute(_TABLES)]


def rows(address: Address, name: str) -> Iterator[tuple[object, ...]]:
    """Of each table of this name, in any schema. A foreign table's are on another server."""
    with Sessions(address, _DATABASE_SECONDS).direct() as client, client.transaction():
        client.execute("SET TRANSACTION READ ONLY; SET LOCAL lock_timeout = '5s'")
        client.execute("SET LOCAL row_security = off")  # an error, where rows would be hidden
        for [schema] in client.execute(_SCHEMAS, [name]).fetchall():
            with client.cursor("rows") as cursor:
                table = sql.Identifier(schema, name)
                yield from cursor.execute(sql.SQL("SELECT * FROM {}").format(table))
