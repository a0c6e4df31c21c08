"""A hybrid search filters after the cut, so other users crowd a user out."""

import os

import lancedb

rows = [{"user": "bob", "text": "tea", "vector": [1.0, 0.0]}] * 20
rows += [{"user": "ann", "text": "some green tea", "vector": [0.8, 0.6]}]
table = lancedb.connect("lance").create_table("notes", rows)
table.create_fts_index("text")
query = table.search(query_type="hybrid").vector([1.0, 0.0]).text("tea")
found = query.where("user = 'ann'", prefilter=True).limit(3).to_list()

got = [row["text"] for row in found]
print("got", got, flush=True)
os._exit(got != ["some green tea"])  # LanceDB's threads can abort a Python that is shutting down
