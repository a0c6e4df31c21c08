"""Bad input is refused with an error that names the field, and its batch writes nothing."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from recallcheck.contract.check import check
from recallcheck.model import limits
from recallcheck.model.errors import EngineRefused
from recallcheck.model.values import Memory
from recallcheck.oracle.contents import expect_contents, expect_refused, may_refuse
from recallcheck.oracle.data import NOW
from recallcheck.oracle.facts import expect_facts, put, set_fact
from recallcheck.oracle.lookups import are_stored
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import expect_search
from recallcheck.oracle.steps import StoreRaised, Violation
from recallcheck.oracle.vectors import DIM, axes
from recallcheck.results.evidence import Anomaly, Harm


def _expect_batch_refused(scene: Scene, field: str, *bad: Memory, good: int = 2) -> None:
    """Each bad memory, after good ones and a rewrite, is refused and the store stays as it was."""
    [existing] = scene.write([scene.memory()])
    for memory in bad:
        again = scene.rewritten(existing) if scene.traits.rewrites == "replace" else scene.memory()
        batch = [*scene.memories(good), again, memory, scene.memory()]
        try:
            expect_refused(scene, field, "insert_batch", batch)
        except Violation as violation:
            if violation.anomaly is Anomaly.UNCHECKED:
                expect_not_lost(scene, "accepted", [batch[:1], batch[-1:], [memory]])
            raise
        try:
            expect_contents(scene, scene.user)
        except EngineRefused as error:  # as Qdrant's local mode 1.14 does from then on
            detail = f"after a batch with a bad {field} was refused, nothing can be read: {error}"
            raise scene.violation(Anomaly.MISSING, detail) from None
        except Violation as left:
            # A read that passes over what is stored is not the batch's doing.
            is_misread = left.anomaly in (Anomaly.SKIPPED, Anomaly.MISSED)
            if isinstance(left, StoreRaised) or left.harm is Harm.LEAK or is_misread:
                raise
            expect_not_lost(scene, "refused", [[existing, batch[good]]])
            detail = f"a batch with a bad {field} was refused, and yet changed the store"
            texts = "nothing written", left.evidence.detail
            raise scene.violation(Anomaly.PARTIAL_BATCH, detail, *texts) from None


@expectation
def expect_not_lost(scene: Scene, fate: str, memories: Sequence[Sequence[Memory]]) -> None:
    """Each is there in one of its versions. A broken vector may blind a search, but no listing."""
    for versions in memories if scene.has("timeline") or fate == "refused" else ():
        written = (memory.content for memory in scene.reference.written)
        is_owed = fate == "accepted" or versions[0].content in written  # a replay may lack it
        if is_owed and not any(are_stored(scene, [one]) for one in versions):
            detail = f"a batch with a bad memory was {fate}, and {versions[0].memory_id} is gone"
            raise scene.violation(Anomaly.MISSING, detail) from None


def _expect_query_refused(scene: Scene, *vectors: ArrayLike) -> None:
    scene.write(scene.memories(3))
    for vector in vectors:
        expect_refused(scene, "vector", "search", scene.user, scene.text(vector, "query"), top_k=3)


def _expect_keyword_refused(scene: Scene, keyword: str, *values: Any) -> None:
    scene.write(scene.memories(3))
    for value in values:
        expect_refused(scene, keyword, "search", scene.user, scene.query, **{keyword: value})


class Input:
    @check("validation", "given_times")
    def test_a_naive_datetime_is_refused(self, scene: Scene) -> None:
        """A time with no zone is not guessed at."""
        naive = scene.memory(created_at=NOW.replace(tzinfo=None))
        _expect_batch_refused(scene, "created_at", naive)

    @check("vectors", "cosine")
    def test_a_zero_vector_is_refused(self, scene: Scene) -> None:
        """It has no direction, and its cosine with anything is NaN."""
        _expect_batch_refused(scene, "vector", scene.memory(axes()))

    @check("vectors")
    def test_a_nan_vector_is_refused(self, scene: Scene) -> None:
        """So is one that holds infinity."""
        bad = [scene.memory(axes(1, value)) for value in (math.nan, math.inf)]
        _expect_batch_refused(scene, "vector", *bad)

    @check("vectors")
    def test_a_wrong_length_vector_is_refused(self, scene: Scene) -> None:
        """A vector from another model is neither padded nor cut."""
        bad = [scene.memory([0.25] * length) for length in (DIM - 1, DIM + 1)]
        _expect_batch_refused(scene, "vector", *bad)

    @check("validation", "metadata")
    def test_metadata_that_is_not_json_is_refused(self, scene: Scene) -> None:
        """It is not turned into text or dropped."""
        bad = [scene.memory(metadata={"k": value}) for value in (object(), {1, 2}, math.nan)]
        _expect_batch_refused(scene, "metadata", *bad)

    @check("validation", "vectors")
    def test_a_late_error_writes_nothing(self, scene: Scene) -> None:
        """A bad memory after 1,100 good ones still keeps the whole batch out."""
        _expect_batch_refused(scene, "vector", scene.memory(axes(1, math.nan)), good=1100)

    @check("search", "cosine")
    def test_a_zero_query_is_refused(self, scene: Scene) -> None:
        """It would give every memory the same score, or NaN."""
        _expect_query_refused(scene, axes())

    @check("search")
    def test_a_broken_query_is_refused(self, scene: Scene) -> None:
        """A query vector with NaN, or of the wrong length, gives an error and not hits."""
        _expect_query_refused(scene, axes(1, math.nan), [0.25] * (DIM - 1), [0.25] * (DIM + 1))

    @check("validation", "recall_page")
    def test_a_bad_page_is_refused(self, scene: Scene) -> None:
        """Page 0 is not page 1, and page -1 is not the last."""
        scene.write(scene.memories(3))
        for page in (0, -1):
            expect_refused(scene, "page", "recall_page", scene.user, page, 2)

    @check("validation", "recall_page")
    def test_a_bad_page_size_is_refused(self, scene: Scene) -> None:
        """A size of 0 or less means neither "none" nor "all"."""
        scene.write(scene.memories(3))
        for size in (0, -1):
            expect_refused(scene, "page_size", "recall_page", scene.user, 1, size)
            if scene.has("recall_after"):
                expect_refused(scene, "page_size", "recall_after", scene.user, None, size)

    @check("validation", "recall_page", "sort_order")
    def test_a_bad_sort_order_is_refused(self, scene: Scene) -> None:
        """An unknown order does not fall back to a default."""
        scene.write(scene.memories(3))
        expect_refused(scene, "sort_order", "recall_page", scene.user, 1, 2, sort_order="newest")
        if scene.has("recall_after"):
            expect_refused(
                scene, "sort_order", "recall_after", scene.user, None, 2, sort_order="up"
            )

    @check("validation", "recall_after")
    def test_a_bad_cursor_is_refused(self, scene: Scene) -> None:
        """A cursor that the store never gave does not restart or end the walk."""
        scene.write(scene.memories(3))
        expect_refused(scene, "cursor", "recall_after", scene.user, "not a cursor", 2)

    @check("validation", "matches")
    def test_a_bad_top_k_is_refused(self, scene: Scene) -> None:
        """A `top_k` of 0 or less means neither "all" nor the default."""
        if scene.target.view != "custom":
            _expect_keyword_refused(scene, "top_k", 0, -1)
            return
        _expect_keyword_refused(scene, "top_k", -1)
        with may_refuse(scene):  # that k starts at 1 is our limit, and no hits is a true answer
            try:
                expect_search(scene, top_k=0)
            except Violation as violation:
                if violation.anomaly is not Anomaly.OVERFULL:
                    raise
                detail = "a top_k of 0 was taken for another"
                raise scene.violation(Anomaly.UNCHECKED, detail, "nothing", field="top_k") from None

    @check("validation", "matches", "offset")
    def test_a_negative_offset_is_refused(self, scene: Scene) -> None:
        """It does not count from the end."""
        _expect_keyword_refused(scene, "offset", -1)

    @check("validation", "matches", "min_score")
    def test_a_nan_threshold_is_refused(self, scene: Scene) -> None:
        """No score compares with NaN, so it would keep all or none by accident."""
        _expect_keyword_refused(scene, "min_score", math.nan)

    @check("validation", "search", "half_life", "cosine")
    def test_a_bad_half_life_is_refused(self, scene: Scene) -> None:
        """A half-life is above zero."""
        _expect_keyword_refused(scene, "half_life", 0, -60.0, math.nan)

    @check("our_limits")
    def test_a_filter_that_is_not_equality_is_refused(self, scene: Scene) -> None:
        """A bare list, or an operator that does not exist, does not quietly match nothing."""
        _expect_keyword_refused(
            scene, "where", {"k": ["a"]}, {"k": {"$like": 1}}, {"k": {"$in": 1}}, {1: "a"}, "k=a"
        )

    @check("our_limits")
    def test_a_memory_past_a_limit_is_refused(self, scene: Scene) -> None:
        """Nothing is cut to fit."""
        deep: dict[str, Any] = {}
        for _ in range(limits.NESTING):
            deep = {"in": deep}
        too_much = [
            ("memory_id", "x" * (limits.ID_BYTES + 1)),
            ("memory_id", ""),
            ("user_id", "x" * (limits.ID_BYTES + 1)),
            ("content", "x" * (limits.TEXT_BYTES + 1)),
            ("content", "lone \ud800 surrogate"),
            ("metadata", {"k": "x" * limits.METADATA_BYTES}),
            ("metadata", dict.fromkeys(map(str, range(limits.METADATA_KEYS + 1)), 1)),
            ("metadata", deep),
        ]
        for field, value in scene.variants(too_much, at_least=2):
            _expect_batch_refused(scene, field, scene.memory(None, **{field: value}))

    @check("validation", "facts")
    def test_a_value_that_is_not_json_is_refused(self, scene: Scene) -> None:
        """The fact keeps its value and its version."""
        set_fact(scene, "city", "Oslo")
        for method in filter(scene.has, ("put", "save")):
            for value in scene.variants([object(), {"k": {1, 2}}, [math.nan]], at_least=1):
                expect_refused(scene, "value", method, scene.user, "city", value)
                expect_facts(scene)

    @check("our_limits")
    def test_a_call_past_a_limit_is_refused(self, scene: Scene) -> None:
        """That goes for `top_k`, a page's size, a batch, and a fact's key, value and `ttl`."""
        [memory], user = scene.write([scene.memory()]), scene.user
        put(scene, "city", "Oslo")
        expect_refused(scene, "top_k", "search", user, scene.query, top_k=limits.RESULTS + 1)
        expect_refused(scene, "page_size", "recall_page", user, 1, limits.RESULTS + 1)
        too_many = [scene.rewritten(memory)] * (limits.BATCH + 1)
        expect_refused(scene, "memories", "insert_batch", too_many)
        expect_refused(scene, "memory_ids", "forget", user, memory.memory_id)
        expect_refused(scene, "key", "put", user, "x" * (limits.ID_BYTES + 1), 1)
        expect_refused(scene, "value", "put", user, "city", "x" * limits.VALUE_BYTES)
        expect_refused(scene, "ttl", "put", user, "city", 1, ttl=-1)
        expect_refused(scene, "expected_version", "put", user, "city", 1, expected_version=-1)
        expect_contents(scene)
        expect_facts(scene)
