"""How Chroma is started and reached, and the script of a bug report."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from recallcheck import EngineUnavailable
from recallcheck.driver import (
    Address,
    BareClient,
    Clientless,
    Command,
    Connection,
    ContainerRecipe,
    Cutoff,
    Engine,
    Execute,
    ProcessRecipe,
    Remedy,
    Remote,
    Unit,
    Versions,
)
from recallcheck_adapters.clientless import ask
from recallcheck_adapters.images import IMAGES

# Chroma's query has neither offset nor threshold, so no script of its own asks for them.
_SCRIPT = """\
import chromadb


@contextlib.contextmanager
def collection(dim):
    def write(rows):
        stored.upsert([f"{id:04}" for id, _ in rows], [vector for _, vector in rows])

    def search(query, k):
        found = stored.query([query], n_results=k)
        return list(zip(map(int, found["ids"][0]), found["distances"][0]))

    client = chromadb.HttpClient(URL, settings=chromadb.Settings(anonymized_telemetry=False))
    stored = client.create_collection(
        NAME, configuration={"hnsw": {"space": "$space"}}, embedding_function=None
    )
    try:
        yield write, search
    finally:
        client.delete_collection(NAME)
"""
_SCRIPT_METRICS = {"cosine": {"space": "cosine"}, "dot": {"space": "ip"}, "l2": {"space": "l2"}}


_NO_TELEMETRY = {"ANONYMIZED_TELEMETRY": "False"}
# What the `chroma` command does, without needing it on PATH or importing the whole client.
_CHROMA = "import sys, chromadb_rust_bindings as rust; rust.cli(['chroma', *sys.argv[1:]])"


def _connect(address: Address, timeout: float) -> Connection:
    from recallcheck_adapters.chroma.connection import ChromaConnection

    return ChromaConnection(address, timeout)


def _sandbox(address: Address, name: str) -> AbstractContextManager[str]:
    from recallcheck_adapters.chroma.connection import empty_database

    return empty_database(address, name)


def _rows(address: Address, name: str) -> Iterable[Iterable[object]]:
    from recallcheck_adapters.chroma.connection import rows

    return rows(address, name)


def _contents(address: Address) -> list[str]:
    from recallcheck_adapters.chroma.connection import collections

    return collections(address)


def _prepare(data: Path, port: int, password: str) -> Command:
    options = ["--path", str(data), "--host", "127.0.0.1", "--port", str(port)]
    return Command([sys.executable, "-P", "-c", _CHROMA, "run", *options], data, _NO_TELEMETRY)


_REMEDIES = {
    "kept_row": Remedy(
        "The queue is purged after sync_threshold more writes to the collection, 1,000 by default. "
        "Until then a restart or `chroma vacuum` leaves it. The vector then stays in the index."
    ),
    "tie_order": Remedy(
        "Raise n_results until the last score is below the tie, then sort by score and id."
    ),
    "merged_metadata": Remedy("upsert merges metadata. Give each dropped key the value None."),
    "filter": Remedy(
        "A key that an upsert left out still matches, unless it was given None. "
        "A fraction can match an integer, so write all of a key's numbers as floats."
    ),
    "missed": Remedy("Raise ef_search in the collection's hnsw configuration."),
}


def _identify(address: Address, execute: Execute, timeout: float) -> tuple[str, str | None]:
    if ask("Chroma", address, timeout, "/api/v2/heartbeat") is None:
        raise EngineUnavailable(f"what answers at {address!r} is not Chroma")
    return "Chroma", None


ENGINE = Engine(
    name="chroma",
    packages=("chromadb",),
    remote=Remote(
        _connect,
        schemes=("http", "https"),
        url="http://127.0.0.1:{port}",
        sandbox=_sandbox,
        always_sandbox=False,
        contents=_contents,
        rows=_rows,
    ),
    container=ContainerRecipe(
        IMAGES["chroma"],
        port=8000,
        data_path="/data",
        env=_NO_TELEMETRY,
        clientless=Clientless(_identify),
    ),
    embedded=ProcessRecipe(_prepare, version_from="chromadb"),
    versions=Versions("chromadb", oldest="1.0.0", why_oldest="it has no Rust server"),
    is_slow=True,
    baselines=Path(__file__).with_name("baselines"),
    bare_clients={
        "Chroma": BareClient(_SCRIPT, _SCRIPT_METRICS, ["chromadb"], "http://127.0.0.1:8000")
    },
    cutoffs={
        "cosine": Cutoff(Unit.COSINE_DISTANCE, "cosine distance, in your code", "<="),
        "dot": Cutoff(Unit.DOT_DISTANCE, "ip distance, in your code", "<="),
        "l2": Cutoff(Unit.SQUARED_DISTANCE, "l2 distance (squared), in your code", "<="),
    },
    remedies=_REMEDIES,
)
