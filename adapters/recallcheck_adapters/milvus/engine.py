"""How Milvus is started and reached, and the script of a bug report."""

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

_SCRIPT = """\
from pymilvus import DataType, MilvusClient


@contextlib.contextmanager
def collection(dim):
    def write(rows):
        client.upsert(NAME, [{"id": id, "v": [float(x) for x in v]} for id, v in rows])

    def search(query, k, offset=0, threshold=None):
        params = {} if threshold is None else {"radius": $radius}
        options = {"metric_type": "$metric", "params": params}
        query = [float(x) for x in query]
        [hits] = client.search(NAME, [query], limit=k, offset=offset, search_params=options)
        return [(hit["id"], hit["distance"]) for hit in hits]

    schema = MilvusClient.create_schema()
    schema.add_field("id", DataType.INT64, is_primary=True)
    schema.add_field("v", DataType.FLOAT_VECTOR, dim=dim)
    index = MilvusClient.prepare_index_params()
    index.add_index("v", "HNSW", metric_type="$metric", params={"M": 16, "efConstruction": 200})
%s
    client.create_collection(NAME, schema=schema, index_params=index, consistency_level="Strong")
    try:
        yield write, search
    finally:
        client.drop_collection(NAME)
        client.close()
"""
_SCRIPT_METRICS = {
    "cosine": {"metric": "COSINE", "radius": "threshold"},
    "dot": {"metric": "IP", "radius": "threshold"},
    "l2": {"metric": "L2", "radius": "threshold**2"},
}
_ON_SERVER = '    client = MilvusClient(URL, token=os.environ.get("MILVUS_TOKEN", ""))'
_IN_A_FILE = """\
    folder = tempfile.TemporaryDirectory()
    client = MilvusClient(os.path.join(folder.name, "lite.db"))"""

_BARE_CLIENTS = {
    "Milvus": BareClient(
        _SCRIPT % _ON_SERVER, _SCRIPT_METRICS, ["pymilvus"], "http://127.0.0.1:19530"
    ),
    "Milvus Lite": BareClient(_SCRIPT % _IN_A_FILE, _SCRIPT_METRICS, ["pymilvus", "milvus-lite"]),
}
_BARE_CLIENTS["Zilliz Cloud"] = _BARE_CLIENTS["Milvus"]


_STANDALONE = {
    "DEPLOY_MODE": "STANDALONE",
    "ETCD_USE_EMBED": "true",
    "ETCD_DATA_DIR": "/var/lib/milvus/etcd",
    "COMMON_STORAGETYPE": "local",
}
# A new collection waits for the next of each of these rounds, which are milliseconds apart.
_PROMPT = {
    "QUERYCOORD_CHECKCHANNELINTERVAL": "50",
    "QUERYCOORD_CHECKSEGMENTINTERVAL": "100",
    "QUERYCOORD_DISTPULLINTERVAL": "50",
    "COMMON_GRACEFULSTOPTIMEOUT": "1",  # seconds to wait for a peer to take over, and there is none
}
# Our views read at Strong, which waits for the next tick. A read at the default, Bounded, misses
# the writes since the last one, so a short tick would hide that from a user's store.
_HURRIED = {
    "PROXY_TIMETICKINTERVAL": "4",  # of 200 ms
    "ROOTCOORD_DMLCHANNELNUM": "1",  # of 16: each gets every tick, and they cap the shards
}


def _connect(address: Address, timeout: float) -> Connection:
    from recallcheck_adapters.milvus.connection import MilvusConnection

    return MilvusConnection(address, timeout)


def _sandbox(address: Address, name: str) -> AbstractContextManager[str]:
    from recallcheck_adapters.milvus.connection import empty_database

    return empty_database(address, name)


def _rows(address: Address, name: str) -> Iterable[Iterable[object]]:
    from recallcheck_adapters.milvus.connection import rows

    return rows(address, name)


def _contents(address: Address) -> list[str]:
    from recallcheck_adapters.milvus.connection import collections

    return collections(address)


def _prepare(data: Path, port: int, password: str) -> Command:
    options = ["--data-dir", str(data), "--host", "127.0.0.1", "--port", str(port)]
    options += ["--max-workers", "1"]  # Milvus Lite allows one writer at a time, and has no lock
    return Command([sys.executable, "-P", "-m", "milvus_lite", "server", *options], data)


_REMEDIES = {
    "kept_in_file": Remedy(
        "On Milvus Lite, flush() clears the log. On Milvus 2.3, flush() and compact() do not clear "
        "it; waiting for its retention and garbage collection is untried."
    ),
    "tie_order": Remedy(
        "Raise limit until the last score is below the tie, then sort by score and id."
    ),
    "tied_offset": Remedy("Ask once for offset + limit hits, and slice them yourself."),
    "strict_threshold": Remedy(
        "radius is exclusive. Widen it a little, and compare the scores yourself."
    ),
    "missed": Remedy("Raise ef in the search's params, or use a FLAT index."),
    "filter_after_cut": Remedy("Raise ef in the search's params, or use a FLAT index."),
}


def _identify(address: Address, execute: Execute, timeout: float) -> tuple[str, str | None]:
    reply = ask("Milvus", address, timeout, "/v2/vectordb/collections/list", "{}")
    reply = reply or ask("Milvus", address, timeout, "/v1/vector/collections")  # before 2.4
    if not reply or reply.get("code") not in (0, 200):
        raise EngineUnavailable(f"Milvus at {address!r} is not ready ({reply})")
    return "Milvus", None


ENGINE = Engine(
    name="milvus",
    packages=("pymilvus",),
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
        IMAGES["milvus"],
        port=19530,
        data_path="/var/lib/milvus",
        env=_STANDALONE | _PROMPT,
        hurried_env=_HURRIED,
        chown_data=True,  # 2.6 runs as root, and 3.0 as 999 (milvus#53549)
        command=("milvus", "run", "standalone"),
        # It may ask its embedded etcd before that has elected itself, and panic (milvus#53144).
        start_races=("panic: etcdserver: leader changed",),
        clientless=Clientless(_identify),
    ),
    embedded=ProcessRecipe(_prepare, packages=("milvus-lite",)),
    versions=Versions(
        "milvus-lite",
        oldest="2.3",
        why_oldest="it has no upsert",
        oldest_package="3.1.1",
        why_oldest_package="it refuses filters that the normalized view needs",
    ),
    is_slow=True,
    baselines=Path(__file__).with_name("baselines"),
    bare_clients=_BARE_CLIENTS,
    cutoffs={
        "cosine": Cutoff(Unit.COSINE, "COSINE, as radius", ">"),
        "dot": Cutoff(Unit.DOT, "IP, as radius", ">"),
        "l2": Cutoff(Unit.SQUARED_DISTANCE, "L2 (squared), as radius", "<"),
    },
    remedies=_REMEDIES,
)
