"""A user's `known` failures are strict: an excuse that is no longer needed is reported."""

from recallcheck.contract.check import check
from recallcheck.oracle.scene import Scene


class Known:
    @check()
    def test_each_pattern_matches_a_broken_check(self, scene: Scene) -> None:
        """A pattern in `Traits.known` that excuses nothing would hide the next real failure."""


# It is about the other checks' verdicts, so the judge decides it, and it needs no store.
KNOWN_IS_STRICT = Known.test_each_pattern_matches_a_broken_check
