"""Each cause is planted, and must be named."""

import pytest


def test_equal_targets_are_a_go(compare):
    found = compare(compare.ladder(), [compare.query()], "memory Exact", "--fail-on", "any")
    assert (found.status, found.changes) == (0, [])
    assert found.out.startswith("0 queries lost a memory, 0 gained one, 0 differ only by ties\nGO")
    [row] = found.data["results"]
    assert [row["expected"], *row["engines"].values()] == [["a", "b", "c"]] * 3
    assert [target["recall"] for target in found.data["targets"]] == [1, 1]


def test_a_tie_is_a_go_unless_any_change_fails(compare):
    twins = [compare.memory(name, 0.8) for name in "abcd"]
    found = compare(twins, [compare.query()], "Exact NewestFirst")
    assert found.changes == [
        ("lost", "a", "tie"),
        ("gained", "d", "tie"),
        ("moved", "b", "tie"),
        ("moved", "c", "tie"),
    ]
    assert (found.status, found.data["targets"][1]["recall"]) == (0, 1)
    assert found.out.startswith("0 queries lost a memory, 0 gained one, 1 differs only by ties")
    assert compare(twins, [compare.query()], "Exact NewestFirst", "--fail-on", "any").status == 1


def test_a_near_tie_is_a_loss(compare):
    memories = [compare.memory("b", 0.8), compare.memory("c", 0.8 - 1e-5)]
    found = compare(memories, [compare.query()], "Exact MissesB", "--top-k", 1)
    assert (found.status, found.changes[0]) == (1, ("lost", "b", "index miss"))


def test_short_vectors_do_not_all_tie(compare):
    memories = [compare.memory("b", 0.8, 1e-7), compare.memory("c", 0.3, 1e-7)]
    found = compare(memories, [compare.query()], "Dot DotMissesB", "--top-k", 1)
    assert (found.status, found.changes[0]) == (1, ("lost", "b", "index miss"))


def test_one_stand_in_excuses_one_loss(compare):
    twins = [compare.memory(name, 0.8) for name in ("b1", "b2", "c")]
    found = compare(twins, [compare.query()], "Exact MissesB", "--top-k", 2)
    assert found.status == 1
    assert found.changes == [
        ("lost", "b1", "tie"),
        ("lost", "b2", "index miss"),
        ("gained", "c", "tie"),
    ]


def test_a_tie_under_one_metric_only_is_a_loss(compare):
    memories = [compare.memory("a", 0.8), compare.memory("b", 0.8, length=2)]
    found = compare(memories, [compare.query()], "Exact Dot", "--top-k", 1)
    assert (found.status, found.changes) == (
        1,
        [("lost", "a", "metric"), ("gained", "b", "metric")],
    )


def test_threshold_edge(compare):
    memories = [compare.memory("a", 0.9), compare.memory("b", 0) | {"embedding": [3, 4]}]
    found = compare(memories, [compare.query()], "Exact Exclusive", "--min-score", 0.6)
    assert (found.status, found.changes) == (1, [("lost", "b", "threshold edge")])


def test_score_scale_between_units_gives_the_equivalent(compare):
    targets = "memory:threshold=0.65 memory:metric=l2,threshold=-0.65"
    found = compare(compare.ladder(), [compare.query()], targets)
    assert (found.status, found.changes) == (1, [("lost", "c", "score scale")])
    equivalent = found.data["targets"][1]["equivalent"]
    assert equivalent == {"threshold": pytest.approx(-(0.7**0.5)), "exact": True}
    mended = f"memory:threshold=0.65 memory:metric=l2,threshold={equivalent['threshold']}"
    assert compare(compare.ladder(), [compare.query()], mended, "--fail-on", "any").status == 0


@pytest.mark.parametrize(
    ("targets", "status", "kind"), [("Exact Rescaled", 0, "gained"), ("Rescaled Exact", 1, "lost")]
)
def test_score_scale_in_a_store(compare, targets, status, kind):
    found = compare(compare.ladder(), [compare.query()], targets, "--min-score", 0.75)
    assert (found.status, found.changes) == (status, [(kind, "c", "score scale")])


@pytest.mark.parametrize("after", ["Dot", "SecretlyDot", "memory:metric=dot"])
def test_metric(compare, after):
    memories = [compare.memory("a", 0.9), compare.memory("b", 0.8, 2), compare.memory("c", 0.7)]
    memories.append(compare.memory("long", 0.5, length=9))
    found = compare(memories, [compare.query()], f"Exact {after}")
    assert found.changes == [
        ("lost", "c", "metric"),
        ("gained", "long", "metric"),
        ("moved", "a", "metric"),
        ("moved", "b", "metric"),
    ]
    assert ("declares cosine, but ranks as dot" in found.out) == (after == "SecretlyDot")


@pytest.mark.parametrize("where", [None, {"kind": "note"}])
def test_index_miss(compare, where):
    found = compare(compare.ladder(kind="note"), [compare.query(where=where)], "Exact MissesB")
    assert found.changes == [("lost", "b", "index miss"), ("gained", "d", "index miss")]
    assert (found.status, found.data["targets"][1]["recall"]) == (1, pytest.approx(2 / 3))


def test_a_wrong_order_and_a_repeated_hit_are_no_ties(compare):
    found = compare(compare.ladder(), [compare.query()], "Exact Reversed")
    assert found.changes == [("moved", "a", "index miss"), ("moved", "c", "index miss")]
    assert (found.status, found.data["counts"]["order_only"]) == (0, 1)
    found = compare([compare.memory(n, 0.8) for n in "abc"], [compare.query()], "Exact Stutters")
    assert (found.status, found.changes[0]) == (1, ("lost", "c", "index miss"))


@pytest.mark.parametrize(
    ("after", "changes"),
    [
        ("FiltersLast", [("lost", "e")]),
        ("FiltersOnlyText", [("lost", "a"), ("lost", "e")]),
        ("IgnoresFilter", [("lost", "e"), ("gained", "b"), ("gained", "c")]),
    ],
)
def test_filter(compare, after, changes):
    memories = [row | {"rank": int(row["id"] in "ae")} for row in compare.ladder()]
    found = compare(memories, [compare.query(where={"rank": 1})], f"Exact {after}")
    assert (found.status, found.changes) == (1, [(*change, "filter") for change in changes])


def test_a_leak_is_never_a_go_even_with_the_same_id_and_score(compare):
    memories = [compare.memory("a", 0.9), compare.memory("a", 0.9, user="bob")]
    found = compare(memories, [compare.query()], "Exact Leaks", "--max-changed", 100)
    assert (found.status, found.changes) == (1, [("gained", "a", "filter")])
    assert "not the user's" in found.data["reason"]


@pytest.mark.parametrize(
    ("targets", "status", "warned"),
    [
        ("Exact Truncates", 1, True),
        ("Truncates", 1, True),
        ("Truncates Truncates", 0, True),
        ("Exact Pads", 0, False),
    ],
)
def test_the_right_id_with_another_text_is_no_go(compare, targets, status, warned):
    found = compare(compare.ladder(), [compare.query()], targets)
    assert (found.status, found.changes) == (status, [])
    assert ("another text than it was given for 3 memories, such as a" in found.out) == warned
    assert "private" not in found.out + found.page + str(found.data)
