"""A custom store's `known` failures are strict: an excuse that is no longer needed fails."""

from recallcheck.contract.check import check
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import verdict_of
from recallcheck.contract.scene import Scene
from recallcheck.results.evidence import Anomaly
from recallcheck.results.excuses import excuses_of


class Known:
    @check()
    def test_each_pattern_matches_a_broken_check(self, scene: Scene) -> None:
        """A pattern in `Traits.known` that excuses nothing would hide the next real failure."""
        target = scene.target
        for excuse in excuses_of(target.traits):
            matching = [one for one in all_checks() if excuse.names(one.id)]
            in_tier = [one for one in matching if target.tier == "full" or one.tier == "quick"]
            if any(verdict_of(one, target).is_broken for one in in_tier):
                continue
            if not matching or in_tier == matching:  # else it may be for a check of the full tier
                what = "no check that is broken" if matching else "no check at all"
                detail = f"known pattern {excuse.pattern!r} matches {what}; remove or correct it"
                raise scene.violation(Anomaly.NEEDLESS_EXCUSE, detail)


KNOWN_IS_STRICT = Known.test_each_pattern_matches_a_broken_check
