"""What a run tells the owner of a custom store to do next."""

import re
from contextlib import closing

import pytest
from mutants import narrow
from mutants.layers import Layer
from mutants.store import CorrectStore
from mutants.trial import verdicts

from recallcheck import Traits
from recallcheck.contract.checks import all_checks
from recallcheck.diagnosis.traits import suspects_of
from recallcheck.report.hints import hints
from recallcheck.results.run import TargetResult
from recallcheck.targets.custom import CustomTarget


def suggested(store_class):
    undeclared = type("Undeclared", (store_class,), {"traits": Traits()})
    with closing(CustomTarget(undeclared)) as target:
        found = [one.declaration for one in suspects_of(target) if one.trait]
        assert target.traits == Traits()
    return found


class AsPeopleWrite(narrow.AssignedIds, narrow.AssignedTimes, narrow.FlatMetadata):
    pass


class HalvedScores(CorrectStore):
    def search(self, *arguments, **keywords):
        hits = super().search(*arguments, **keywords)
        return [type(hit)(hit.memory, (1 + hit.score) / 2) for hit in hits]


@pytest.mark.parametrize(
    ("store_class", "traits"),
    [
        (CorrectStore, []),
        (HalvedScores, []),
        (narrow.UuidIds, ['ids="uuid"']),
        (narrow.NoMetadata, ['metadata="none"']),
        (narrow.InMemory, ["durable=False"]),
        (narrow.HalfPrecision, ["score_tolerance=0.001"]),
        (narrow.Approximate, ["min_recall=0.8"]),
        (AsPeopleWrite, ['ids="assigned"', 'timestamps="assigned"', 'metadata="flat"']),
    ],
)
def test_a_trait_is_suggested_only_where_it_explains(store_class, traits):
    assert suggested(store_class) == traits


def judged_with(methods):
    checks = [check for check in all_checks("quick") if "thousand" not in check.id]
    return [v for v, _ in verdicts(lambda env: narrow.only(CorrectStore(env), methods), checks)]


def test_adding_a_method_unlocks_as_many_checks_as_was_said():
    before = judged_with(narrow.PAGES)
    said = "\n".join(hints(TargetResult("custom", "custom", store={}, checks=before)))
    for method in "forget", "recall_after":
        promised = int(re.search(rf"add `{method}` for (\d+) more checks", said)[1])
        after = judged_with((*narrow.PAGES, method))
        judged = [sum(v.outcome != "unsupported" for v in run) for run in (before, after)]
        assert judged[1] - judged[0] == promised


def test_a_layer_is_not_told_to_add_a_method_of_the_protocol():
    with closing(CustomTarget(Layer)) as target:
        wanted = {name for check in all_checks() for name in target.wants(check.features)}
    assert wanted == set()
