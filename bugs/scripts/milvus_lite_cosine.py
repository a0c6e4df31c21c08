"""A cosine search gives distances where the server gives similarities."""

import sys

from pymilvus import MilvusClient

client = MilvusClient("milvus.db")
client.create_collection("notes", dimension=2, metric_type="COSINE")
client.insert("notes", [{"id": 1, "vector": [1, 0]}, {"id": 2, "vector": [0, 1]}])

got = [round(hit["distance"], 3) for hit in client.search("notes", [[1.0, 0.0]])[0]]
print("got", got)
sys.exit(got != [1, 0])
