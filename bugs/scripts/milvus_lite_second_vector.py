"""After a flush, a search of a second vector field uses the first."""

import sys

from pymilvus import DataType, MilvusClient

client = MilvusClient("milvus.db")
schema, indexes = client.create_schema(), client.prepare_index_params()
schema.add_field("id", DataType.INT64, is_primary=True)
for field in "title", "body":
    schema.add_field(field, DataType.FLOAT_VECTOR, dim=2)
    indexes.add_index(field, "FLAT", metric_type="L2")
client.create_collection("notes", schema=schema, index_params=indexes)
client.insert("notes", [{"id": n, "title": [n, 0], "body": [9 - n, 0]} for n in range(10)])
client.flush("notes")

got = client.search("notes", [[9.0, 0.0]], anns_field="body", limit=1)[0][0]["id"]
print("got", got)
sys.exit(got != 0)
