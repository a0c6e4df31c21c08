"""Every group of checks, as one class for a test class to inherit."""

from recallcheck.contract._check import Check
from recallcheck.contract._pytest_glue import declared_check
from recallcheck.contract.groups._concurrency import Concurrency
from recallcheck.contract.groups._durability import Durability
from recallcheck.contract.groups._expiry import Expiry
from recallcheck.contract.groups._filters import Filters
from recallcheck.contract.groups._index import Index
from recallcheck.contract.groups._input import Input
from recallcheck.contract.groups._isolation import Isolation
from recallcheck.contract.groups._paging import Paging
from recallcheck.contract.groups._scores import Scores
from recallcheck.contract.groups._threshold import Threshold
from recallcheck.contract.groups._ties import Ties
from recallcheck.contract.groups._versions import Versions
from recallcheck.contract.groups._visibility import Visibility
from recallcheck.contract.groups._writes import Writes

GROUPS = (
    *(Paging, Ties, Scores, Threshold, Filters, Isolation, Writes, Visibility),
    *(Versions, Expiry, Input, Concurrency, Index, Durability),
)


class Checks:
    """Its tests are named `test_<group>_<rule>`. Inheriting the groups would lose namesakes."""


for _group in GROUPS:
    for _test in vars(_group).values():
        if (_check := declared_check(_test)) is not None:
            setattr(Checks, f"test_{_check.id.replace('.', '_')}", _test)


def all_checks(tier: str = "full") -> list[Check]:
    """The checks of a tier, in the order in which they run."""
    checks = filter(None, map(declared_check, vars(Checks).values()))
    return [check for check in checks if tier in ("full", check.tier)]
