"""One store for each kind of overlap that no other mutant has."""

from collections.abc import Mapping
from typing import Any

from mutants.layers import InTheBackground, Layer
from mutants.mutant import mutant
from mutants.store.edits import RichStore
from recallcheck import Traits


@mutant(harm="wrong", cause="race", first="one_handle")
class ASlowUpdateWritesItBack(RichStore):
    """An update reads the row, embeds, and writes it, whatever was forgotten meanwhile."""

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> bool:
        found = self.to_update(user_id, memory_id)
        if content is None:
            return super().update(user_id, memory_id, content, metadata)
        rows = [self.edited(row, content, metadata) for row in found]
        with self.transaction():
            now = self.to_update(user_id, memory_id)
            self.write_rows([self.edited(row, content, metadata) for row in now] or rows)
        return bool(found)


@mutant(harm="wrong", cause="race queued_write", first="one_handle")
class TheQueueRunsAfterAnErase(InTheBackground):
    """An erase does not wait for the writes that were queued before it."""

    traits = Traits(settle=0.5)

    def forget_user(self, user_id: str) -> None:
        Layer.forget_user(self, user_id)


@mutant(harm="leak", cause="race", first="two_users")
class TheUserIsKeptOnTheHandle(Layer):
    """Each call notes its user in an attribute, and a write reads that after the model answers."""

    def remember(self, user_id: str, text: str) -> None:
        self.user = user_id
        for fact in self.extract(user_id, text):
            self.keep(self.user, fact)

    def recall(self, user_id: str, query: str) -> Any:
        self.user = user_id
        return super().recall(user_id, query)
