"""In local mode, a hybrid query ignores its threshold."""

import sys

from qdrant_client import QdrantClient, models

client = QdrantClient(":memory:")
client.create_collection("notes", models.VectorParams(size=2, distance="Cosine"))
client.upsert("notes", [models.PointStruct(id=n, vector=[1, n]) for n in range(4)])
found = client.query_points(
    "notes",
    models.FusionQuery(fusion="rrf"),
    prefetch=[models.Prefetch(query=[1.0, 0.0])],
    score_threshold=0.4,
)

got = [point.id for point in found.points]
print("got", got)
sys.exit(got != [0])
