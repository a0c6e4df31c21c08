"""After deletes, a small collection gives its farthest rows."""

import sys

import chromadb

client = chromadb.PersistentClient("chroma", chromadb.Settings(anonymized_telemetry=False))
notes = client.create_collection("notes", embedding_function=None)
notes.add([str(n) for n in range(20)], embeddings=[[n, 1] for n in range(20)])
notes.delete([str(n) for n in range(8)])

got = notes.query([[10, 1]], n_results=1)["ids"]
print("got", got)
sys.exit(got != [["10"]])
