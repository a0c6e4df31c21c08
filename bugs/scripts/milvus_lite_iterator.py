"""The query iterator repeats and drops rows."""

import sys

from pymilvus import MilvusClient

client = MilvusClient("milvus.db")
client.create_collection("notes", dimension=2)
client.insert("notes", [{"id": n * 7 % 20, "vector": [1, n]} for n in range(20)])
pages, seen = client.query_iterator("notes", batch_size=5), []
while page := pages.next():
    seen += [row["id"] for row in page]

got = sorted(seen)
print("got", got)
sys.exit(got != list(range(20)))
