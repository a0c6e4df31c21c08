"""In local mode, a hybrid query ignores its filter."""

import sys

from qdrant_client import QdrantClient, models

client = QdrantClient(":memory:")
client.create_collection("notes", models.VectorParams(size=2, distance="Cosine"))
client.upsert("notes", [models.PointStruct(id=1, vector=[1, 0], payload={"user": "ann"})])
bobs = models.Filter(must=[models.FieldCondition(key="user", match=models.MatchValue(value="bob"))])
found = client.query_points(
    "notes",
    models.FusionQuery(fusion="rrf"),
    prefetch=[models.Prefetch(query=[1.0, 0.0])],
    query_filter=bobs,
)

got = [point.payload for point in found.points]
print("got", got)
sys.exit(got != [])
