"""The database behind `env.url`: one that is made for the purpose, wherever that can be done."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from recallcheck.driver.address import Address
from recallcheck.driver.engine import Remote
from recallcheck.driver.interface import TEMPORARY_PREFIX
from recallcheck.model.errors import EngineRefused, EngineUnavailable, InvalidInput
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.signals import uninterrupted
from recallcheck.stores.labels import temporary_name


class NotDisposable(InvalidInput):
    """A user's store can reach data that the run did not make."""


class Scratch:
    """Databases on a server that somebody else started."""

    def __init__(self, remote: Remote, address: Address, lease: Lease) -> None:
        self._remote, self._address, self._lease = remote, address, lease
        # Decided once, so that a later refusal is an error and never leads to the real database.
        self.why_none: str | None = None
        if remote.sandbox is None:
            self.why_none = "it has no databases"
            return
        try:
            with self.database():
                pass
        except EngineRefused as error:
            self.why_none = str(error)

    @contextmanager
    def database(self) -> Iterator[str]:
        """The URL of a new database, or the server's own if `why_none` says that there is none."""
        if self._remote.sandbox is None or self.why_none is not None:
            yield self._address.url
            return
        name, stack = temporary_name(), ExitStack()
        self._note(add=name)  # first, so that the next run drops it if this one is killed
        try:
            with uninterrupted():
                url = stack.enter_context(self._remote.sandbox(self._address, name))
        except EngineRefused:
            self._note(remove=name)
            raise
        try:
            yield url
        finally:
            # On a dead server it stays noted, and the error that brought us here is not hidden.
            with uninterrupted(), suppress(EngineUnavailable):
                stack.close()
                self._note(remove=name)

    def _note(self, add: str | None = None, remove: str | None = None) -> None:
        names = [*self._lease.read().get("databases", []), add]
        self._lease.record(databases=[name for name in names if name not in (None, remove)])

    def strangers(self) -> int | None:
        """How many tables or collections no run made. None if that cannot be found out."""
        if self._remote.contents is None:
            return None
        try:
            names = self._remote.contents(self._address)
        except EngineRefused:
            return None
        return sum(TEMPORARY_PREFIX not in name for name in names)

    def was_used(self, url: str) -> bool:
        """Whether a store has made anything in the database that it was given."""
        if self._remote.contents is None:
            return False
        return bool(self._remote.contents(Address(url, self._remote.schemes)))
