"""How Qdrant is started and reached, and the script of a bug report."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from recallcheck import EngineUnavailable
from recallcheck.driver import (
    Address,
    BareClient,
    Clientless,
    Connection,
    ContainerRecipe,
    Cutoff,
    Engine,
    Execute,
    InProcess,
    Remedy,
    Remote,
    Unit,
    Versions,
)
from recallcheck_adapters.clientless import ask
from recallcheck_adapters.images import IMAGES

_SCRIPT = """\
from qdrant_client import QdrantClient, models


@contextlib.contextmanager
def collection(dim):
    def write(rows):
        client.upsert(NAME, [models.PointStruct(id=id, vector=v) for id, v in rows], wait=True)

    def search(query, k, offset=0, threshold=None):
        found = client.query_points(NAME, query, limit=k, offset=offset, score_threshold=threshold)
        return [(point.id, point.score) for point in found.points]

    client = QdrantClient({arguments})
    client.create_collection(NAME, models.VectorParams(size=dim, distance="$distance"))
    try:
        yield write, search
    finally:
        client.delete_collection(NAME)
        client.close()
"""
_SCRIPT_METRICS = {
    "cosine": {"distance": "Cosine"},
    "dot": {"distance": "Dot"},
    "l2": {"distance": "Euclid"},
}
_ON_SERVER = 'URL, api_key=os.environ.get("QDRANT_API_KEY"), check_compatibility=False'

_BARE_CLIENTS = {
    "Qdrant": BareClient(
        _SCRIPT.format(arguments=_ON_SERVER),
        _SCRIPT_METRICS,
        ["qdrant-client"],
        "http://127.0.0.1:6333",
    ),
    "Qdrant local mode": BareClient(
        _SCRIPT.format(arguments='":memory:"'), _SCRIPT_METRICS, ["qdrant-client"]
    ),
}


_LISTING_SECONDS = 60.0


def _connect(address: Address, timeout: float) -> Connection:
    from recallcheck_adapters.qdrant.connection import QdrantConnection
    from recallcheck_adapters.qdrant.links import ServerLink

    return QdrantConnection(ServerLink(address, timeout))


def _contents(address: Address) -> list[str]:
    from recallcheck_adapters.qdrant.links import ServerLink

    with closing(ServerLink(address, _LISTING_SECONDS)) as link, link.calling() as client:
        return [collection.name for collection in client.get_collections().collections]


def _rows(address: Address, name: str) -> Iterator[tuple[object, ...]]:
    from recallcheck_adapters.qdrant.links import ServerLink

    with closing(ServerLink(address, _LISTING_SECONDS)) as link, link.calling() as client:
        offset = None
        while True:
            points, offset = client.scroll(name, limit=250, offset=offset, with_vectors=True)
            yield from ((point.id, point.payload, point.vector) for point in points)
            if offset is None:
                return


def _open_local(path: Path) -> Connection:
    from recallcheck_adapters.qdrant.connection import QdrantConnection
    from recallcheck_adapters.qdrant.links import LocalLink

    return QdrantConnection(LocalLink.shared(path))


_REMEDIES = {
    "tie_order": Remedy(
        "Raise limit until the last score is below the tie, then sort by score and id."
    ),
    "tied_offset": Remedy("Ask once for offset + limit hits, and slice them yourself."),
    "strict_threshold": Remedy(
        "score_threshold keeps only better scores. Widen it a little, and compare yourself."
    ),
    "time_tie_order": Remedy(
        "order_by takes one key. Read all points of one time, and sort them by id yourself."
    ),
    "equal_times": Remedy(
        "Page with start_from and a must_not of the ids seen. Qdrant promises no offset over "
        "equal values.",
        promised=False,
    ),
    "loose_filter": Remedy(
        "A match on a list holds if any member matches. Keep lists and scalars under "
        "different keys."
    ),
    "missed": Remedy("Raise hnsw_ef in the search's params, or set exact=True."),
}


def _identify(address: Address, execute: Execute, timeout: float) -> tuple[str, str | None]:
    about = ask("Qdrant", address, timeout, "/") or {}
    if "version" not in about:
        raise EngineUnavailable(f"what answers at {address!r} is not Qdrant")
    return "Qdrant", about["version"]


ENGINE = Engine(
    name="qdrant",
    packages=("qdrant-client",),
    remote=Remote(
        _connect,
        schemes=("http", "https"),
        url="http://127.0.0.1:{port}",
        contents=_contents,
        rows=_rows,
    ),
    container=ContainerRecipe(
        IMAGES["qdrant"],
        port=6333,
        data_path="/qdrant/storage",
        env={"QDRANT__TELEMETRY_DISABLED": "true"},
        # The image's entrypoint.sh passes SIGTERM on and exits at once, which kills the server.
        command=("./qdrant",),
        clientless=Clientless(_identify),
    ),
    embedded=InProcess(_open_local),
    versions=Versions(
        "qdrant-client",
        oldest="1.16",
        why_oldest="a collection takes no label",
        oldest_package="1.14.1",
        why_oldest_package="a delete of an absent id raises",
    ),
    baselines=Path(__file__).with_name("baselines"),
    bare_clients=_BARE_CLIENTS,
    cutoffs={
        "cosine": Cutoff(Unit.COSINE, "Cosine, as score_threshold", ">"),
        "dot": Cutoff(Unit.DOT, "Dot, as score_threshold", ">"),
        "l2": Cutoff(Unit.DISTANCE, "Euclid, as score_threshold", "<"),
    },
    remedies=_REMEDIES,
)
