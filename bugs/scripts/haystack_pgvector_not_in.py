"""On pgvector, 'not in' undoes the conditions beside it, the user's too."""

import os
import sys

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack import Document
from haystack.utils import Secret
from haystack_integrations.document_stores.pgvector import PgvectorDocumentStore

store = PgvectorDocumentStore(
    connection_string=Secret.from_token(sys.argv[1]), embedding_dimension=2
)
store.write_documents([Document(content="tea", meta={"user": "ann", "topic": "drinks"})])
bobs = {"field": "meta.user", "operator": "==", "value": "bob"}
no_pets = {"field": "meta.topic", "operator": "not in", "value": ["pets"]}
found = store.filter_documents({"operator": "AND", "conditions": [bobs, no_pets]})

got = [document.meta for document in found]
print("got", got)
sys.exit(got != [])
