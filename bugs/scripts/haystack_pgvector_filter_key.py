"""On pgvector, a quote in a filter's key opens other users' documents."""

import os
import sys

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack import Document
from haystack.errors import FilterError
from haystack.utils import Secret
from haystack_integrations.document_stores.pgvector import PgvectorDocumentStore

store = PgvectorDocumentStore(
    connection_string=Secret.from_token(sys.argv[1]), embedding_dimension=2
)
store.write_documents([Document(content="tea", meta={"user": "ann", "topic": "drinks"})])
bobs = {"field": "meta.user", "operator": "==", "value": "bob"}
odd = {"field": "meta.a' IS NULL OR meta->>'topic", "operator": "==", "value": "drinks"}
try:
    found = store.filter_documents({"operator": "AND", "conditions": [bobs, odd]})
except FilterError:
    found = []

got = [document.meta for document in found]
print("got", got)
sys.exit(got != [])
