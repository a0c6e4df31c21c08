"""Stores that come back different after a reopen or in a new process."""

from collections.abc import Sequence

from mutants.mutant import mutant
from mutants.narrow import FACTS, InMemory
from mutants.store import CorrectStore, Fact, Row


@mutant(harm="loss", cause="not_durable")
class WipesOnOpen(CorrectStore):
    """`recreate_collection` at start-up."""

    def opened(self) -> None:
        self.sql("DELETE FROM memories")


@mutant(harm="loss", cause="not_durable", methods=FACTS)
class WipesFactsOnOpen(CorrectStore):
    """The file of facts is opened for writing."""

    def opened(self) -> None:
        self.sql("DELETE FROM facts")


@mutant(harm="loss", cause="durable not_durable")
class KeepsNothing(InMemory):
    """It claims to be durable."""

    traits = CorrectStore.traits


@mutant(harm="wrong", cause="not_durable")
class ForgetsDeletes(CorrectStore):
    """Deletes are never logged, so a replay brings the rows back."""

    def opened(self) -> None:
        self.dead: list[Row] = []

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        self.dead += [row for row in self.rows(user) if row.id in ids]
        super().delete_rows(user, ids)

    def close(self) -> None:
        self.write_rows(self.dead)
        super().close()


@mutant(harm="wrong", cause="not_durable")
class ForgetsForgetUser(CorrectStore):
    """`forget_user` is never logged."""

    def opened(self) -> None:
        self.dead: list[Row] = []

    def erase_memories(self, user: str) -> None:
        self.dead += self.rows(user)
        super().erase_memories(user)

    def close(self) -> None:
        self.write_rows(self.dead)
        super().close()


@mutant(harm="wrong", cause="not_durable")
class ForgetsDeletedFacts(CorrectStore):
    """A deleted fact comes back."""

    def opened(self) -> None:
        self.dead: list[tuple[str, Fact]] = []

    def delete(self, user_id: str, key: str) -> None:
        if fact := self.stored_fact(user_id, key):
            self.dead.append((user_id, fact))
        super().delete(user_id, key)

    def close(self) -> None:
        for user_id, fact in self.dead:
            self.write_fact(user_id, fact)
        super().close()


@mutant(harm="wrong", cause="not_durable")
class ReplayKeepsTheFirstWrite(CorrectStore):
    """A rewrite is undone."""

    def opened(self) -> None:
        self.log: list[Row] = []

    def write_rows(self, rows: Sequence[Row]) -> None:
        self.log += rows
        super().write_rows(rows)

    def close(self) -> None:
        super().write_rows(
            [row for row in self.log[::-1] if self.select("user = ? AND id = ?", *row[:2])]
        )
        super().close()


@mutant(harm="wrong", cause="not_durable")
class VersionsRestartOnOpen(CorrectStore):
    """Only the values were saved."""

    def opened(self) -> None:
        self.sql("UPDATE facts SET version = 1")


@mutant(harm="wrong", cause="not_durable")
class DeadlinesAreNotSaved(CorrectStore):
    """A fact with a `ttl` lives for ever after a reopen."""

    def opened(self) -> None:
        self.sql("UPDATE facts SET deadline = NULL")


@mutant(harm="wrong", cause="not_durable")
class IndexIsNotRebuilt(CorrectStore):
    """Search finds only what was written since the handle opened."""

    def opened(self) -> None:
        self.before = max((row.serial for row in self.select("true")), default=0)

    def searchable(self, user_id: str) -> list[Row]:
        return [row for row in self.rows(user_id) if row.serial > self.before]


@mutant(harm="loss", cause="per_process")
class KeysOnPythonsHash(CorrectStore):
    """`hash()` is salted anew in each process."""

    def user_key(self, user_id: str) -> str:
        return f"{hash(user_id)} {user_id}"
