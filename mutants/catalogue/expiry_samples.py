"""A store whose deadlines are right only on a host at UTC."""

from datetime import UTC

from mutants.mutant import mutant
from mutants.store import CorrectStore
from mutants.store.tables import to_micros


@mutant(harm="wrong", cause="host_zone", first="host_zone")
class DeadlinesFollowTheLocalClock(CorrectStore):
    """It adds the ttl to the host's time, so a key lives an hour longer when clocks go back."""

    def now(self) -> int:
        return to_micros(self.env.clock().astimezone().replace(tzinfo=UTC))
