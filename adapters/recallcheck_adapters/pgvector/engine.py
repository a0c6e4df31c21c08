"""How Postgres with pgvector is started and reached, and the script of a bug report."""

import signal
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from recallcheck.driver import (
    Address,
    BareClient,
    Clientless,
    Connection,
    ContainerRecipe,
    Cutoff,
    Engine,
    ProcessRecipe,
    Remedy,
    Remote,
    Unit,
    Versions,
)
from recallcheck_adapters.images import IMAGES
from recallcheck_adapters.pgvector import psql
from recallcheck_adapters.pgvector.embedded import is_cached, prepare, preparing

# There is no vector index, so the scan is exact and a drift cannot be blamed on approximation.
_SCRIPT = """\
import psycopg


@contextlib.contextmanager
def collection(dim):
    def write(rows):
        db.cursor().executemany(
            f"INSERT INTO {NAME} VALUES (%s, %s::vector)"
            " ON CONFLICT (id) DO UPDATE SET v = excluded.v",
            [(id, str(vector)) for id, vector in rows],
        )

    def search(query, k, offset=0, threshold=None):
        score = "$score"
        where = "" if threshold is None else f"WHERE {score} $passes %(threshold)s"
        return db.execute(
            f"SELECT id, {score} FROM {NAME} {where}"
            " ORDER BY v $operator %(query)s::vector LIMIT %(k)s OFFSET %(offset)s",
            {"query": str(query), "k": k, "offset": offset, "threshold": threshold},
        ).fetchall()

    with psycopg.connect(URL, autocommit=True) as db:
        db.execute("CREATE EXTENSION IF NOT EXISTS vector")
        db.execute(f"CREATE TABLE {NAME} (id int PRIMARY KEY, v vector({dim}))")
        try:
            yield write, search
        finally:
            db.execute(f"DROP TABLE {NAME}")
"""
_SCRIPT_METRICS = {
    "cosine": {"operator": "<=>", "score": "1 - (v <=> %(query)s::vector)", "passes": ">="},
    "dot": {"operator": "<#>", "score": "-(v <#> %(query)s::vector)", "passes": ">="},
    "l2": {"operator": "<->", "score": "v <-> %(query)s::vector", "passes": "<="},
}


def _connect(address: Address, timeout: float) -> Connection:
    from recallcheck_adapters.pgvector.connection import PostgresConnection

    return PostgresConnection(address, timeout)


def _sandbox(address: Address, name: str) -> AbstractContextManager[str]:
    from recallcheck_adapters.pgvector.connection import empty_database

    return empty_database(address, name)


def _rows(address: Address, name: str) -> Iterable[Iterable[object]]:
    from recallcheck_adapters.pgvector.connection import rows

    return rows(address, name)


def _contents(address: Address) -> list[str]:
    from recallcheck_adapters.pgvector.connection import tables

    return tables(address)


_REMEDIES = {
    "kept_in_file": Remedy(
        "VACUUM FULL and CHECKPOINT clear the table's file, and a plain VACUUM does not. With "
        "wal_recycle off, pg_switch_wal() and CHECKPOINT then clear the log."
    ),
    "tie_order": Remedy(
        "ORDER BY distance, id. To keep the index, do so over a subquery that reaches past the tie."
    ),
    "tied_offset": Remedy("OFFSET needs a unique order, so ORDER BY distance, id."),
    "narrow_type": Remedy(
        "jsonb keeps numbers as numeric, without their spelling. Use json or text if types matter."
    ),
    "missed": Remedy("Raise hnsw.ef_search, and hnsw.max_scan_tuples for an iterative scan."),
    "filter_after_cut": Remedy(
        "Raise hnsw.ef_search, and hnsw.max_scan_tuples for an iterative scan."
    ),
}


def _migrate(address: Address) -> None:
    from recallcheck_adapters.pgvector.connection import update_extension

    update_extension(address)


def _install(version: str, after: str | None) -> ProcessRecipe:
    assert isinstance(ENGINE.embedded, ProcessRecipe)
    return replace(ENGINE.embedded, prepare=preparing(version, after))


ENGINE: Engine = Engine(
    name="pgvector",
    packages=("psycopg", "psycopg-pool", "pgvector"),
    remote=Remote(
        _connect,
        schemes=("postgresql", "postgres"),
        url="postgresql://postgres:{password}@127.0.0.1:{port}/postgres",
        sandbox=_sandbox,
        contents=_contents,
        rows=_rows,
    ),
    container=ContainerRecipe(
        IMAGES["pgvector"],
        port=5432,
        # The image's own data path changed with Postgres 18. This one suits every version.
        data_path="/recallcheck",
        env={"POSTGRES_PASSWORD": "{password}", "PGDATA": "/recallcheck/data"},
        clientless=Clientless(psql.identify, psql.sandbox),
    ),
    embedded=ProcessRecipe(
        prepare,
        packages=("py-rattler",),
        # SIGINT is Postgres's fast shutdown. SIGTERM would wait for every client to leave.
        stop_signal=signal.SIGINT,
        # conda-forge builds for Windows too, but `prepare` needs /dev/stdin and a Unix layout.
        platforms=("Linux x86-64", "Linux arm64", "Linux ppc64le", "macOS x86-64", "macOS arm64"),
        is_cached=is_cached,
    ),
    versions=Versions(
        install=_install,
        oldest="0.5.0",
        why_oldest="it has no HNSW index",
        migrate=_migrate,
        if_refused="Another major version of Postgres needs pg_upgrade, or a dump and a restore. "
        "The extension cannot be downgraded.",
    ),
    baselines=Path(__file__).with_name("baselines"),
    bare_clients={
        "pgvector": BareClient(
            _SCRIPT,
            _SCRIPT_METRICS,
            ["psycopg[binary]"],
            "postgresql://postgres@127.0.0.1:5432/postgres",
        )
    },
    cutoffs={
        "cosine": Cutoff(Unit.COSINE_DISTANCE, "embedding <=> query", "<="),
        "dot": Cutoff(Unit.NEGATIVE_DOT, "embedding <#> query", "<="),
        "l2": Cutoff(Unit.DISTANCE, "embedding <-> query", "<="),
    },
    remedies=_REMEDIES,
)
