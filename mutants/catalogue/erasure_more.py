"""More stores that keep something of what they erased."""

import json
from collections.abc import Sequence

from mutants.guarded import Guarded
from mutants.mutant import mutant
from mutants.store import Row

_FULL_TEXT = """
PRAGMA recursive_triggers = ON;
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, content='');
CREATE TRIGGER IF NOT EXISTS indexed AFTER INSERT ON memories BEGIN
    INSERT INTO words (rowid, text) VALUES (new.serial, new.body ->> 'content');
END;
CREATE TRIGGER IF NOT EXISTS unindexed AFTER DELETE ON memories BEGIN
    INSERT INTO words (words, rowid, text) VALUES ('delete', old.serial, old.body ->> 'content');
END;
"""


@mutant(harm="risk", first="table")
class ForgetLeavesTheSummary(Guarded):
    """A user's summary quotes their last memories. Erasing the user clears it; `forget` does not.

    buildingjoshbetter/TrueMemory#685
    """

    def opened(self) -> None:
        super().opened()
        self.sql("CREATE TABLE IF NOT EXISTS summaries (user TEXT PRIMARY KEY, summary TEXT)")

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            super().write_rows(rows)
            for user in {row.user for row in rows}:
                last = self.select("user = ? ORDER BY serial DESC LIMIT 20", user)
                summary = json.dumps(" ".join(self.memory(row).content for row in last))
                self.sql("REPLACE INTO summaries VALUES (?, ?)", user, summary)

    def erase_memories(self, user: str) -> None:
        super().erase_memories(user)
        self.sql("DELETE FROM summaries WHERE user = ?", user)


@mutant(harm="risk", first="table")
class FullTextSegmentsKeepTheWords(Guarded):
    """A delete reaches the full-text index, whose segments keep the words until a rebuild.

    akitaonrails/ai-memory#387
    """

    def opened(self) -> None:
        super().opened()
        self.db.executescript(_FULL_TEXT)
