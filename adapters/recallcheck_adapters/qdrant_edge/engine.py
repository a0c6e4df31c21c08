"""How Qdrant Edge is opened, and the script of a bug report."""

from pathlib import Path

from recallcheck.driver import BareClient, Connection, Engine, InProcess, Remedy, Versions
from recallcheck_adapters.qdrant.engine import ENGINE as QDRANT

_SCRIPT = """\
import qdrant_edge as edge


@contextlib.contextmanager
def collection(dim):
    def write(rows):
        shard.update(edge.UpdateOperation.upsert_points([edge.Point(id, v) for id, v in rows]))

    def search(query, k, offset=0, threshold=None):
        request = edge.QueryRequest(k, offset, edge.Query.Nearest(query), score_threshold=threshold)
        return [(point.id, point.score) for point in shard.query(request)]

    config = edge.EdgeConfig(edge.EdgeVectorParams(dim, edge.Distance.$distance))
    with tempfile.TemporaryDirectory(prefix=NAME) as folder:
        with contextlib.closing(edge.EdgeShard.create(folder, config)) as shard:
            yield write, search
"""


def _open(path: Path) -> Connection:
    from recallcheck_adapters.qdrant_edge.connection import EdgeConnection

    return EdgeConnection(path)


ENGINE = Engine(
    name="qdrant-edge",
    packages=("qdrant-edge-py",),
    embedded=InProcess(_open, native=True),
    versions=Versions(
        "qdrant-edge-py",
        oldest="0.6.0",
        why_oldest="it has no payload index, and opens a shard in another way",
    ),
    baselines=Path(__file__).with_name("baselines"),
    bare_clients={
        "Qdrant Edge": BareClient(
            _SCRIPT, QDRANT.bare_clients["Qdrant"].metrics, ["qdrant-edge-py"]
        )
    },
    cutoffs=QDRANT.cutoffs,
    remedies={
        **QDRANT.remedies,
        "kept_in_file": Remedy("None is known: a reopen, optimize() and flush() all leave it."),
    },
)
