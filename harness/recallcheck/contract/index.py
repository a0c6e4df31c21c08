"""The rules hold at 20,000 rows, with the engine's vector index confirmed in use."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recallcheck.contract.check import check
from recallcheck.driver.interface import Nearest
from recallcheck.model.values import Memory
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import assert_ranked, expect_own_hits, hit_ids
from recallcheck.oracle.vectors import spread
from recallcheck.results.evidence import Anomaly
from recallcheck.stores.codec import memory_owner

_ROWS = 20_000
_NEEDS = ("search", "index")


def _load(scene: Scene, memories: Sequence[Memory]) -> list[Memory]:
    """Write them, most of them `scene.user`'s, and wait until the index serves that user."""
    written = scene.write_in_batches(memories)
    if (driver := scene.opened.driver) is None:
        scene.observed["index"] = "not confirmed: only the size is known of a custom store"
    else:
        usual = Nearest(memory_owner(scene.user.encode()), scene.embedder.embed(scene.query), 10)
        scene.observed["index"] = driver.build_index(usual, len(written))
    return written


def _expect_all(scene: Scene, searches: Sequence[dict[str, Any]]) -> None:
    """Measure recall over all the searches, and only then judge each."""
    answers, wanted, found = [], list[str](), list[str]()
    for number, keywords in enumerate(searches):
        hits = expect_own_hits(scene, **keywords)
        answers.append((keywords, hits, scene.last_call))
        user, query = keywords.get("user", scene.user), keywords.get("query", scene.query)
        best = scene.reference.ranking(user, query, where=keywords.get("where"))
        wanted += [f"{number}-{one}" for one in hit_ids(best[: keywords["top_k"]])]
        found += [f"{number}-{one}" for one in hit_ids(hits)]
    recall = len(set(wanted) & set(found)) / len(wanted)
    scene.observed.update(recall=round(recall, 4), searches=len(searches))
    if scene.traits.min_recall < 1:  # it is a promise about the average
        if recall < scene.traits.min_recall - 1e-9:
            texts = f"recall of {scene.traits.min_recall:.1%}", f"{recall:.1%}"
            detail = f"{len(set(wanted) - set(found)):,} of {len(wanted):,} are missing"
            raise scene.violation(Anomaly.MISSED, detail, *texts)
        return
    for keywords, hits, call in answers:
        scene.last_call = f"{call}; recall {recall:.1%} over {len(searches)} searches"
        assert_ranked(scene, hits, **keywords)


def _queries(scene: Scene, count: int) -> list[str]:
    return [scene.text(words="query") for _ in range(count)]


class Index:
    @check(*_NEEDS, tier="full", varying=True)
    def test_the_nearest_are_found(self, scene: Scene) -> None:
        """The top 10 of 20,000 are the true top 10."""
        _load(scene, scene.memories(_ROWS))
        _expect_all(scene, [{"query": query, "top_k": 10} for query in _queries(scene, 10)])

    @check(*_NEEDS, tier="full", varying=True)
    def test_a_filter_finds_its_few(self, scene: Scene) -> None:
        """A user, or a `where`, with 20 or 2,000 of the rows still gets its own top 10."""
        sizes = {"rare": 20, "common": 2000}
        memories, scopes = scene.memories(_ROWS - sum(sizes.values())), list[dict[str, Any]]()
        for name, size in sizes.items():
            if scene.has("where", "metadata"):
                start = sum(bool(memory.metadata) for memory in memories)
                tagged = memories[start : start + size]
                memories[start : start + size] = [replace(m, metadata={"k": name}) for m in tagged]
                scopes.append({"where": {"k": name}})
            memories += scene.memories(size, user_id=scene.user_named(name))
            scopes.append({"user": scene.user_named(name)})
        _load(scene, memories)
        queries = _queries(scene, 4)
        _expect_all(
            scene, [{"query": q, "top_k": 10, **scope} for scope in scopes for q in queries]
        )

    @check(*_NEEDS, tier="full")
    def test_many_duplicates_are_cut_by_id(self, scene: Scene) -> None:
        """Of 20,000 memories 17,000 score the same, past every cap, before and after rewrites."""
        vectors = [scene.at(0.9)] * 17_000 + [scene.at(c) for c in spread(3000, 0.5, -0.5)]
        twins = _load(scene, scene.memories(vectors))[:17_000]
        _expect_all(scene, [{"top_k": 10}, {"top_k": 1000}])
        if scene.has("replace"):
            first = sorted(twins, key=lambda memory: memory.memory_id)[:20]
            scene.write([*first[::2], scene.rewritten(first[1], scene.at(0.0))])
            _expect_all(scene, [{"top_k": 10}])

    @check(*_NEEDS, "forget", tier="full", varying=True)
    def test_dead_rows_do_not_use_up_the_cut(self, scene: Scene) -> None:
        """With the 2,000 nearest forgotten, the next 10 come, and none of the dead."""
        near = [scene.at(cosine) for cosine in spread(2000, 0.99, 0.85)]
        dead = _load(scene, scene.memories([*near, *[None] * (_ROWS - 2000)]))[:2000]
        scene.forget(dead[:1000])
        scene.forget(dead[1000:])
        queries = [scene.query, *(scene.text(scene.at(0.95), "query") for _ in range(4))]
        _expect_all(scene, [{"query": query, "top_k": 10} for query in queries])
