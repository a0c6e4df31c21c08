"""Every group of checks."""

from recallcheck.contract.check import Check
from recallcheck.contract.concurrency import Concurrency
from recallcheck.contract.durability import Durability
from recallcheck.contract.edits import Edits
from recallcheck.contract.erasure import Erasure
from recallcheck.contract.expiry import Expiry
from recallcheck.contract.filters import Filters
from recallcheck.contract.index import Index
from recallcheck.contract.input import Input
from recallcheck.contract.isolation import Isolation
from recallcheck.contract.models import Models
from recallcheck.contract.operators import Operators
from recallcheck.contract.outages import Outages
from recallcheck.contract.paging import Paging
from recallcheck.contract.races import Races
from recallcheck.contract.ranking import Ranking
from recallcheck.contract.recall import Recall
from recallcheck.contract.scores import Scores
from recallcheck.contract.sequences import Sequences
from recallcheck.contract.threshold import Threshold
from recallcheck.contract.ties import Ties
from recallcheck.contract.versions import Versions
from recallcheck.contract.visibility import Visibility
from recallcheck.contract.writes import Writes

GROUPS = (
    *(Paging, Ties, Scores, Threshold, Ranking, Filters, Operators, Isolation, Writes, Edits),
    *(Visibility, Versions, Expiry, Input, Concurrency, Index, Durability, Sequences, Recall),
    *(Outages, Races, Erasure, Models),
)


def _checks_of(*groups: type) -> list[Check]:
    return [one for group in groups for one in vars(group).values() if isinstance(one, Check)]


def all_checks(tier: str = "full") -> list[Check]:
    """The checks of a tier, in the order in which they run."""
    return [check for check in _checks_of(*GROUPS) if check.is_in(tier)]
