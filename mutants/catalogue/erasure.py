"""Stores that keep something of what they erased."""

import hashlib
import json
from collections.abc import Sequence

from mutants.guarded import Guarded, GuardedLayer, file_lock
from mutants.mutant import mutant
from mutants.own_embedders import text_of
from mutants.store import Row
from recallcheck import StoreEnv


@mutant(harm="leak")
class BackfillEmbedsTheArchived(GuardedLayer):
    """On opening it embeds each row that has no vector, the archived ones too.

    modusensus/dsh-mneme#128
    """

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        for rowid, text in self.sql("SELECT rowid, text FROM facts WHERE vector IS NULL"):
            vector = json.dumps(self.embed(text))
            self.sql("UPDATE facts SET vector = ? WHERE rowid = ?", vector, rowid)

    def forget_user(self, user_id: str) -> None:
        with file_lock(self.env.directory):
            self.sql("UPDATE facts SET owner = NULL, vector = NULL WHERE owner = ?", user_id)


@mutant(harm="risk")
class RawTextFilesAreNeverDeleted(Guarded):
    """Each text is also saved in a file named by its hash, which no delete removes.

    cdeust/Cortex#366
    """

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows(rows)
        folder = self.env.directory / "artifacts"
        folder.mkdir(exist_ok=True)
        for row in rows:
            raw = text_of(row).encode(errors="surrogatepass")
            (folder / f"{hashlib.sha256(raw).hexdigest()[:16]}.md").write_bytes(raw)


@mutant(harm="leak")
class PromptCacheOutlivesAnErase(GuardedLayer):
    """The handle caches what it puts in prompts, and an erase does not clear that.

    CortexReach/memory-lancedb-pro#924
    """

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        self.recent: dict[str, list[str]] = {}

    def context(self, owner: str, text: str) -> list[str]:
        return self.recent.get(owner) or super().context(owner, text)

    def keep(self, owner: str, fact: str) -> None:
        super().keep(owner, fact)
        self.recent[owner] = [*self.recent.get(owner, []), fact][-self.top_k :]
