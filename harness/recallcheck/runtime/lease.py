"""A folder that records what was started, so that anyone can clean up once its holders are gone.

Each holder locks a file of its own in the folder. The system frees that lock however the holder
ends, SIGKILL included, so a live run is never taken for a dead one.
"""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recallcheck.model.errors import InvalidInput
from recallcheck.stores.file_system import home as home

_FORMAT = 1


class Lease:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.persistent = directory.parent.name != "runs"
        self._holder_path = directory / f"holder-{secrets.token_hex(8)}.lock"
        self._holder = FileLock(self._holder_path, thread_local=False)

    @classmethod
    def temporary(cls) -> "Lease":
        return cls(home() / "runs" / secrets.token_hex(10))

    @classmethod
    def named(cls, engine: str, collection: str) -> "Lease":
        return cls(home() / "stores" / engine / collection)

    @classmethod
    def background(cls, engine: str) -> "Lease":
        """That of `recallcheck up`. It has no holder, and `existing` hides it from every sweep."""
        return cls(home() / "up" / engine)

    @classmethod
    def existing(cls) -> list["Lease"]:
        found = [*home().glob("runs/*"), *home().glob("stores/*/*")]
        return [cls(directory) for directory in found if directory.is_dir()]

    @contextmanager
    def gate(self, wait: bool = True) -> Iterator[None]:
        """Held while anyone joins, leaves or cleans up. Raises Timeout if it may not wait."""
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._gate_path(), timeout=-1 if wait else 0):
            yield

    def _gate_path(self) -> Path:
        # Temporary leases come and go, so they share one gate that outlives them.
        return self.directory.with_suffix(".lock") if self.persistent else home() / "runs.lock"

    def create(self) -> None:
        self.directory.mkdir(mode=0o700, exist_ok=True)  # the ledger holds a password

    def hold(self) -> None:
        self.create()
        self._holder.acquire()

    def release(self) -> None:
        self._holder.release()
        self._holder_path.unlink(missing_ok=True)

    def held_by_others(self) -> bool:
        for path in set(self.directory.glob("holder-*.lock")) - {self._holder_path}:
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                return True
            path.unlink(missing_ok=True)
        return False

    def read(self) -> dict[str, Any]:
        path = self.directory / "ledger.json"
        try:
            ledger = json.loads(path.read_bytes())
        except FileNotFoundError:
            return {"format": _FORMAT}
        except ValueError:
            raise InvalidInput(f"{path} is damaged; it was left untouched") from None
        if not isinstance(ledger, dict) or ledger.get("format") != _FORMAT:
            raise InvalidInput(f"{path} is not of format {_FORMAT}; upgrade recallcheck to open it")
        return ledger

    def record(self, **entries: Any) -> None:
        draft = self.directory / "ledger.draft"
        with draft.open("w") as file:
            json.dump(self.read() | entries, file)
            if self.persistent:  # it is the only way back to the store's volume and password
                file.flush()
                os.fsync(file.fileno())
        draft.replace(self.directory / "ledger.json")
