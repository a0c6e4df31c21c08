"""Asking for all fields leaves out the dynamic ones."""

import sys

from pymilvus import MilvusClient

client = MilvusClient("milvus.db")
client.create_collection("notes", dimension=2)
client.insert("notes", [{"id": 1, "vector": [1, 0], "topic": "drinks"}])
[[hit]] = client.search("notes", [[1.0, 0.0]], output_fields=["*"])

got = hit["entity"].get("topic")
print("got", got)
sys.exit(got != "drinks")
