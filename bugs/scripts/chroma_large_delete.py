"""A delete by filter raises if it matches some thousands of rows."""

import sys

import chromadb

client = chromadb.PersistentClient("chroma", chromadb.Settings(anonymized_telemetry=False))
notes = client.create_collection("notes", embedding_function=None)
for start in range(0, 6000, 2000):
    ids = range(start, start + 2000)
    notes.add([str(n) for n in ids], [[n, 1] for n in ids], [{"user": "ann"}] * len(ids))
try:
    notes.delete(where={"user": "ann"})
except chromadb.errors.InternalError as error:
    print(error)

got = notes.count()
print("got", got)
sys.exit(got != 0)
