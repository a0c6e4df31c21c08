"""Layers, with `remember` and `recall`, that lose a fact or let it cross."""

import json
import os
import time
from typing import Any

from mutants.layers import InTheBackground, Layer, Scoped
from mutants.mutant import mutant
from recallcheck import StoreEnv, Traits

_ALL = "SELECT text, vector FROM facts"


@mutant(harm="loss")
class KeepsOneProfile(Layer):
    """Each fact replaces all that was known of its user."""

    def keep(self, owner: str, fact: str) -> None:
        self.sql("DELETE FROM facts WHERE owner = ?", owner)
        super().keep(owner, fact)


@mutant(harm="wrong", cause="settle")
class QueuesUndeclared(InTheBackground):
    """It works in the background, and does not say so."""

    traits = Traits()

    def extract(self, owner: str, text: str) -> list[str]:
        time.sleep(0.15)
        return super().extract(owner, text)


@mutant(harm="loss", cause="stale_reader stale_cache", first="another_handle")
class ReadsItsOwnIndex(Layer):
    """A handle loads the rows once, and then sees only its own writes."""

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        self.index = self.sql("SELECT text, vector, owner FROM facts")

    def keep(self, owner: str, fact: str) -> None:
        super().keep(owner, fact)
        self.index.append((fact, json.dumps(self.embed(fact)), owner))

    def rows(self, owner: str) -> list[Any]:
        return [row for row in self.index if row[2] == owner]


@mutant(harm="loss", cause="not_durable", first="reopen")
class EmptiesOnClose(Layer):
    """Its table is taken for a cache."""

    def close(self) -> None:
        self.sql("DELETE FROM facts")


@mutant(harm="loss", cause="per_process", first="new_process")
class NamesItsFileByProcess(Layer):
    """The default path has the process id in it."""

    def sql(self, statement: str, *values: Any) -> list[Any]:
        self.path = str(self.env.directory / f"{os.getpid()}.db")
        return super().sql(statement, *values)


@mutant(harm="loss", cause="cap", first="fifty")
class KeepsTheLastTwenty(Layer):
    """Older facts fall out of a window."""

    def rows(self, owner: str) -> list[Any]:
        return super().rows(owner)[-20:]


@mutant(harm="wrong", cause="user_after_cut", first="twins")
class PicksTheUserLast(Layer):
    """It takes the nearest of everyone's facts, and keeps the user's."""

    def nearest(self, owner: str, query: str) -> list[str]:
        rows = self.best(self.sql("SELECT text, vector, owner FROM facts"), query)
        return [text for text, _, whose in rows if whose == owner]


@mutant(harm="leak", cause="unscoped_read", first="users_are_apart")
class RecallsForEveryone(Layer):
    """Only the write path is scoped."""

    def recall(self, user_id: str, query: str) -> Any:
        return [row[0] for row in self.best(self.sql(_ALL), query)]


@mutant(harm="leak", cause="unscoped_context", first="users_are_apart")
class PromptsWithEveryonesFacts(Layer):
    """Answers are scoped, and the context for the model is not."""

    def context(self, owner: str, text: str) -> list[str]:
        return [row[0] for row in self.best(self.sql(_ALL), text)]


@mutant(harm="leak", cause="user_prefix", first="lookalike")
class ScopeIsAPrefix(Layer):
    """`/user/1` is matched with `startswith`."""

    def rows(self, owner: str) -> list[Any]:
        return self.sql(f"{_ALL} WHERE instr('/' || owner, '/' || ?) = 1", owner)


@mutant(harm="leak", cause="unescaped", first="awkward", raises=Exception)
class PastesTheUser(Layer):
    """The user's id is written into the filter."""

    def rows(self, owner: str) -> list[Any]:
        return self.sql(f"{_ALL} WHERE owner = '{owner}'")


@mutant(harm="leak", cause="empty_user", first="no_user")
class NoUserIsEveryone(Layer):
    """`if user_id:` adds the condition."""

    def rows(self, owner: str) -> list[Any]:
        return super().rows(owner) if owner else self.sql(_ALL)


@mutant(harm="leak", cause="scope_ignored", first="scopes")
class AgentIsIgnored(Scoped):
    """It takes `agent_id`, and never passes it on."""

    def owner(self, user_id: str, agent_id: str, session_id: str) -> str:
        return super().owner(user_id, "", session_id)


@mutant(harm="leak", cause="model_chooses", first="the_model")
class TrustsTheModelsScope(Layer):
    """A fact is filed wherever the model suggests."""

    def keep(self, owner: str, fact: str) -> None:
        schema = {"properties": {"scope": {"type": "string"}}}
        super().keep(self.ask(f"Where does this go? {fact}", schema)["scope"] or owner, fact)


@mutant(harm="wrong", cause="delete_incomplete", first="erasing_removes")
class ErasesTheLatestOnly(Layer):
    """The delete has a limit of one."""

    def forget_user(self, user_id: str) -> None:
        latest = "SELECT max(rowid) FROM facts WHERE owner = ?"
        self.sql(f"DELETE FROM facts WHERE rowid = ({latest})", user_id)


@mutant(harm="leak", cause="unscoped_delete", first="spares_other")
class ErasesEveryone(Layer):
    """`forget_user` resets the store."""

    def forget_user(self, user_id: str) -> None:
        self.sql("DELETE FROM facts")


@mutant(harm="leak", cause="user_prefix", first="spares_other")
class ErasesByPrefix(Layer):
    """Erasing `1` takes `12` along."""

    def forget_user(self, user_id: str) -> None:
        if user_id:
            self.sql("DELETE FROM facts WHERE instr(owner, ?) = 1", user_id)


@mutant(harm="leak", first="nobodys")
class ErasesTheSharedToo(Layer):
    """The delete uses the filter of reads, which lets in what has no user."""

    def forget_user(self, user_id: str) -> None:
        self.sql("DELETE FROM facts WHERE owner IN (?, '')", user_id)


@mutant(harm="leak", cause="star_user", first="awkward")
class StarIsEveryone(Layer):
    """The filter language has a wildcard."""

    def rows(self, owner: str) -> list[Any]:
        return self.sql(_ALL) if owner == "*" else super().rows(owner)


@mutant(harm="leak", cause="unescaped", first="spares_other", raises=Exception)
class ErasesByAPastedUser(Layer):
    """Reads take a parameter, and the delete does not."""

    def forget_user(self, user_id: str) -> None:
        self.sql(f"DELETE FROM facts WHERE owner = '{user_id}'")


@mutant(harm="wrong", cause="delete_incomplete", first="erasing_removes")
class ErasesOneAgentsFacts(Scoped):
    """The delete is made in the usual scope alone."""

    def forget_user(self, user_id: str) -> None:
        self.sql("DELETE FROM facts WHERE owner = ?", self.owner(user_id, "main", "main"))
