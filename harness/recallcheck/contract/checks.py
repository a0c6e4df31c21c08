"""Every group of checks."""

import json
from pathlib import Path

from recallcheck.contract import samplers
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
from recallcheck.contract.paths import Paths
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
    *(Outages, Races, Erasure, Models, Paths),
)


def _checks_of(*groups: type) -> list[Check]:
    """Each group's own, and then its samplers."""
    every = (*groups, *samplers.GROUPS)
    parts = [part for group in groups for part in every if part.__name__ == group.__name__]
    return [one for part in parts for one in vars(part).values() if isinstance(one, Check)]


def all_checks(tier: str = "full") -> list[Check]:
    """The checks of a tier, by group. They run in the order of `Check.turn`."""
    return [check for check in _checks_of(*GROUPS) if check.is_in(tier)]


def costs() -> dict[str, int]:
    """Each check's calls when it runs alone on a sound store, or on a layer if it is for those."""
    return dict(json.loads(Path(__file__).with_name("costs.json").read_text()))
