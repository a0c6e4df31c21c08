"""On Qdrant, 'in' and '!=' match a part of the value."""

import os
import sys

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack import Document
from haystack_integrations.document_stores.qdrant import QdrantDocumentStore

store = QdrantDocumentStore(":memory:", embedding_dim=2, progress_bar=False)
store.write_documents([Document(content="tea", meta={"state": "not-approved"})])
found = store.filter_documents({"field": "meta.state", "operator": "in", "value": ["approved"]})

got = [document.meta for document in found]
print("got", got)
sys.exit(got != [])
