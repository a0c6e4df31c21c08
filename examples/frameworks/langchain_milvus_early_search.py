"""A store that was made before its collection raises on a search, once another has written

It should find "a". Give it the URL of a Milvus, or the path of a Milvus Lite file.

It prints:
    raised AssertionError
"""

import sys

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_milvus import Milvus

settings = {"connection_args": {"uri": sys.argv[1]}, "enable_dynamic_field": True}
first, second = (Milvus(DeterministicFakeEmbedding(size=2), "notes", **settings) for _ in range(2))

first.add_texts(["a"], ids=["one"])
try:
    print([one.page_content for one in second.similarity_search("a")])
except Exception as error:
    print("raised", type(error).__name__)
first.client.drop_collection("notes")
