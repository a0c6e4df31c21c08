from chat_memory import ChatMemory

from recallcheck import Hit, Memory, Traits


class Checked:
    traits = Traits(ids="assigned", timestamps="assigned", metadata="flat")

    def __init__(self, env):
        self.app = ChatMemory(env.url, embed=env.widen(1536).embed)
        self.close = self.app.close

    def insert_batch(self, memories):
        return self.app.add((m.user_id, m.content, m.metadata, m.session_id) for m in memories)

    def search(self, user_id, query, top_k=3):
        return [hit(**row) for row in self.app.recall(user_id, query, top_k)]


def hit(id, tags, score, **fields):
    return Hit(Memory(memory_id=id, metadata=tags, **fields), score)
