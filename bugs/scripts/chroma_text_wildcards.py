"""A filter on text reads _ as any character."""

import sys

import chromadb

client = chromadb.PersistentClient("chroma", chromadb.Settings(anonymized_telemetry=False))
notes = client.create_collection("notes", embedding_function=None)
notes.add(["a", "b"], embeddings=[[1, 0], [0, 1]], documents=["for user_1", "for user21"])

got = notes.get(where_document={"$contains": "user_1"})["ids"]
print("got", got)
sys.exit(got != ["a"])
