"""With an indexed key, a merge whose columns come in another order is dropped."""

import os

import lancedb
import pyarrow as pa

schema = pa.schema(
    {"vector": pa.list_(pa.float32(), 2), "id": pa.string(), "text": pa.string(), "n": pa.int64()}
)
rows = [{"vector": None, "id": str(n), "text": "old", "n": n} for n in range(64)]
table = lancedb.connect("lance").create_table("notes", rows, schema=schema)
table.create_scalar_index("id")
table.merge_insert("id").when_matched_update_all().execute(
    [{"id": "1", "vector": [1.0, 0.0], "text": "new"}]
)

got = table.count_rows("text = 'new'")
print("got", got, flush=True)
os._exit(got != 1)  # LanceDB's threads can abort a Python that is shutting down
