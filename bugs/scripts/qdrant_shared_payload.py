"""In local mode, editing one point's payload alters other points."""

import sys

from qdrant_client import QdrantClient, models

client = QdrantClient(":memory:")
client.create_collection("notes", models.VectorParams(size=2, distance="Cosine"))
client.upsert("notes", [models.PointStruct(id=n, vector=[1, n]) for n in (1, 2)])
client.set_payload("notes", {"review": {"done": False}}, points=[1, 2])
client.set_payload("notes", {"done": True}, points=[1], key="review")

got = client.retrieve("notes", [2])[0].payload
print("got", got)
sys.exit(got != {"review": {"done": False}})
