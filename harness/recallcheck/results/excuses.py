"""What `Traits.known` excuses."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from recallcheck.model.environment import Traits
from recallcheck.results.evidence import Harm


@dataclass(frozen=True)
class Excuse:
    pattern: str
    harm: Harm
    reason: str

    def names(self, check_id: str) -> bool:
        return fnmatchcase(check_id, self.pattern)

    def covers(self, check_id: str, harm: Harm) -> bool:
        """Its own harm, and nothing worse."""
        return self.names(check_id) and harm.rank >= self.harm.rank


def excuses_of(traits: Traits) -> list[Excuse]:
    """A bare reason covers conventions. Harm must be named."""
    return [
        Excuse(pattern, Harm.CONVENTION, given)
        if isinstance(given, str)
        else Excuse(pattern, Harm(given[0]), given[1])
        for pattern, given in traits.known.items()
    ]
