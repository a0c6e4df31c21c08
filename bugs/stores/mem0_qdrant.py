"""mem0 1 on its default store, as a layer with no model: `--framework mem0-default` needs 2."""

import os


class Layer:
    def __init__(self, env):
        os.environ["MEM0_TELEMETRY"] = "False"
        from mem0 import Memory

        engine = {"provider": "qdrant", "config": {"path": str(env.directory / "qdrant")}}
        history = str(env.directory / "history.db")
        self._memory = Memory.from_config({"vector_store": engine, "history_db_path": history})

    def remember(self, user_id, text):
        self._memory.add(text, user_id=user_id, infer=False)

    def recall(self, user_id, query):
        return self._memory.search(query, user_id=user_id)

    def forget_user(self, user_id):
        self._memory.delete_all(user_id=user_id)

    def close(self):
        self._memory.db.close()
        self._memory.vector_store.client.close()


make = Layer
