"""On Qdrant, a user id with a space matches every id that holds its words."""

import os
import sys

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack import Document
from haystack_integrations.document_stores.qdrant import QdrantDocumentStore

store = QdrantDocumentStore(":memory:", embedding_dim=2, progress_bar=False)
store.write_documents([Document(content="tea", meta={"user": "mary ann lee"})])
found = store.filter_documents({"field": "meta.user", "operator": "==", "value": "ann lee"})

got = [document.meta for document in found]
print("got", got)
sys.exit(got != [])
