"""The `paths` checks pass on the engines, and see faults that are planted over a real one."""

import re
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import cycle, islice

import pytest

from recallcheck.contract import paths
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.driver import Selection
from recallcheck.targets.engine import EngineTarget
from recallcheck_adapters.chroma.driver import ChromaDriver
from recallcheck_adapters.milvus.driver import MilvusDriver
from recallcheck_adapters.qdrant import driver
from recallcheck_adapters.qdrant.driver import QdrantDriver

pytestmark = pytest.mark.integration
PATHS = [check for check in all_checks() if check.group == "paths"]


@pytest.fixture(autouse=True)
def _fewer_than_thousands(monkeypatch):
    monkeypatch.setattr(paths, "_THOUSANDS", 30)


def verdicts(server, word=""):
    with closing(EngineTarget(server, "native")) as target, ExitStack() as cleanup:
        return [Judge(target).judge(check, cleanup)[0] for check in PATHS if word in check.id]


@pytest.mark.parametrize(
    ("engine", "judged"), [("pgvector", 3), ("milvus", 6), ("qdrant", 6), ("chroma", 4)]
)
def test_each_path_that_an_engine_has_passes(engine, judged, server_of):
    outcomes = sorted(verdict.outcome for verdict in verdicts(server_of(engine)))
    assert outcomes == ["passed"] * judged + ["unsupported"] * (len(PATHS) - judged)


def asked(**changes):
    return lambda real, self, request: real(self, replace(request, **changes))


@pytest.mark.parametrize(
    ("word", "method", "fault", "anomaly"),
    [
        ("no_filter", "nearest_of_all", lambda real, *given: real(*given)[::-1], "misranked"),
        ("no_filter", "delete", lambda *_: None, "undead"),
        ("iterator", "scan", lambda real, *given: cycle(real(*given)), "repeated"),
        ("iterator", "scan", lambda real, *given: islice(real(*given), given[-1]), "skipped"),
        ("iterator", "scan", lambda real, self, _, size: real(self, None, size), "foreign"),
        ("iterator", "delete", lambda *_: None, "undead"),
        ("each_filter", "fused", asked(selection=Selection()), "filter"),
        ("outer_filter", "fused", asked(depth=1), "missed"),
        ("cut", "fused", asked(offset=0), "misranked"),
        ("cut", "fused", asked(min_score=None), "threshold"),
        ("thousands", "delete_where", lambda *_: None, "undead"),
    ],
)
def test_a_planted_fault_is_seen(word, method, fault, anomaly, server_of, monkeypatch):
    real = getattr(QdrantDriver, method)
    monkeypatch.setattr(QdrantDriver, method, lambda *given: fault(real, *given))
    [verdict] = verdicts(server_of("qdrant"), word)
    assert (verdict.outcome, verdict.anomaly) == ("drift", anomaly)


def test_a_hybrid_query_with_no_filter_leaks(server_of, monkeypatch):
    monkeypatch.setattr(driver, "selected", lambda *_: None)
    assert [verdict.harm for verdict in verdicts(server_of("qdrant"), "keeps_to")] == ["leak"] * 2


@pytest.mark.parametrize(
    ("where_document", "anomaly"),
    [
        (lambda part: {"$regex": re.escape(part).replace("_", ".")}, "filter"),
        (lambda part: {"$contains": part.replace("%", r"\%")}, "missed"),
    ],
)
def test_a_text_filter_that_misreads_a_character_is_seen(
    where_document, anomaly, server_of, monkeypatch
):
    def containing(self, owner, part):
        return self._whole(where={"owner": owner.hex()}, where_document=where_document(part))

    monkeypatch.setattr(ChromaDriver, "containing", containing)
    [verdict] = verdicts(server_of("chroma"), "text_filter")
    assert (verdict.anomaly, verdict.harm, verdict.cause) == (anomaly, "wrong", "text_filter")
    assert "remedy" not in verdict.facts  # Chroma's are about other filters


def test_a_search_of_the_wrong_field_after_a_flush_is_seen(server_of, monkeypatch):
    call, build = MilvusDriver._call, MilvusDriver.build_index

    def on_the_first_field(self, method, **keywords):
        return call(
            self,
            method,
            **keywords | {"anns_field": "opposite"} if method == "search" else keywords,
        )

    def build_index(*given):
        monkeypatch.setattr(MilvusDriver, "_call", on_the_first_field)
        return build(*given)

    monkeypatch.setattr(MilvusDriver, "build_index", build_index)
    [verdict] = verdicts(server_of("milvus"), "second_vector")
    assert (verdict.outcome, verdict.harm) == ("drift", "wrong")
