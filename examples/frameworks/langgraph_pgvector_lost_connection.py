"""Without a pool, a store whose connection was dropped never connects again

The server is up, so a later search should work. Give it the URL of an empty Postgres database.

It prints:
    searches that raised: 3 of 3
"""

import sys

from langgraph.store.postgres import PostgresStore
from psycopg import OperationalError, connect

with PostgresStore.from_conn_string(sys.argv[1]) as store, connect(sys.argv[1]) as other:
    store.setup()
    other.execute("SELECT pg_terminate_backend(%s, 5000)", [store.conn.info.backend_pid])
    raised = 0
    for _ in range(3):
        try:
            store.search(("ann",))
        except OperationalError:
            raised += 1
    print("searches that raised:", raised, "of 3")
