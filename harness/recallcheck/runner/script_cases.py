"""What each script does, in terms of a BareClient's `collection`, and the checks that it shows.

A case defines `comparisons()`, which yields (the call in words, expected ids, returned ids).
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    name: str  # starts with the group of its checks
    rule: str
    checks: tuple[str, ...]  # without the group
    source: str
    metric: str = "cosine"

    def shows(self, check_id: str) -> bool:
        group, _, check = check_id.partition(".")
        return self.name.startswith(f"{group}_") and check in self.checks


def _ranked(vectors: str, cuts: str) -> str:
    """The vectors are given best first, so the right answer is always 1, 2, 3 and so on."""
    return f"""\
def comparisons():
    vectors = {vectors}
    rows = list(enumerate(vectors, 1))
    shuffled = random.Random(0).sample(rows, len(rows))
    for order, batch in ("shuffled", shuffled), ("descending", rows[::-1]), ("ascending", rows):
        with collection(len(vectors[0])) as (write, search):
            write(batch)
            query = [1] + [0] * (len(vectors[0]) - 1)
            for k in {cuts}:
                call = f"top {{k}} of {{len(rows)}}, inserted {{order}}"
                yield call, list(range(1, k + 1)), ids(search(query, k))
"""


def _among_twins(steps: str) -> str:
    return f"""\
def comparisons():
    rows = [(id, [4, 3]) for id in range(1, 31)]
    for seed in range(3):
        with collection(2) as (write, search):
            write(random.Random(seed).sample(rows, len(rows)))
{steps}"""


_PREFIX = """\
            for k in range(1, 12):
                shorter, longer = ids(search([1, 0], k)), ids(search([1, 0], k + 1))
                yield f"top {k}, then the first {k} of top {k + 1}", shorter, longer[:k]
"""
_OFFSET = """\
            pages = [search([1, 0], 4, offset=offset) for offset in range(0, 28, 4)]
            yield "top 28, then 7 pages of 4", ids(search([1, 0], 28)), ids(sum(pages, []))
"""
_REPEAT = """\
            first = ids(search([1, 0], 5))
            for _ in range(20):
                yield "top 5, asked again", first, ids(search([1, 0], 5))
"""
_REWRITE = """\
            before = ids(search([1, 0], 10))
            for again in [rows[id - 1] for id in before[:2]], rows:
                write(again)
                call = f"top 10, after writing {len(again)} of 30 again unchanged"
                yield call, before, ids(search([1, 0], 10))
"""
_CLOSE = """\
def comparisons():
    cosines = {id: 0.1 + id * 0.0001 for id in range(1, 9)}
    with collection(2) as (write, search):
        write([(id, [cosine, (1 - cosine**2) ** 0.5]) for id, cosine in cosines.items()])
        yield "top 5 of cosines 0.0001 apart", [8, 7, 6, 5, 4], ids(search([1, 0], 5))
"""
_OWN_SCORE = """\
def comparisons():
    with collection(2) as (write, search):
        write([(id, [10, id]) for id in range(1, 31)])
        hits = search([1, 0], 30)
        for rank, (id, score) in enumerate(hits, 1):
            call = f"threshold {score!r}, the score that came back for id {id}"
            yield call, ids(hits[:rank]), ids(search([1, 0], 30, threshold=score))
"""
_WITH_THE_CUT = """\
def comparisons():
    with collection(2) as (write, search):
        write([(1, [1, 0]), (2, [4, 3]), (3, [3, 4]), (4, [0, 1])])  # cosines 1, 0.8, 0.6, 0
        for offset, expected in (0, [1, 2]), (2, [3]), (4, []):
            got = ids(search([1, 0], 2, offset=offset, threshold=0.5))
            yield f"top 2 at offset {offset}, threshold 0.5", expected, got
"""


def _kept(vectors: str, scores: str, kept: dict[float | None, int]) -> str:
    """The vectors are given best first, and `kept` says how many each threshold keeps."""
    return f"""\
def comparisons():
    vectors = {vectors}  # {scores}
    with collection(2) as (write, search):
        write(list(enumerate(vectors, 1)))
        for threshold, kept in {list(kept.items())}:
            got = ids(search([1, 0], 10, threshold=threshold))
            yield f"threshold {{threshold}}", list(range(1, kept + 1)), got
"""


_BY_ID = "equal scores come in id order, which also decides who makes the cut"
_INCLUSIVE = "a row exactly at the threshold is kept"
_BETWEEN = "a threshold keeps the better rows and drops the worse"
# Two winners, twenty twins and five losers, under every metric.
_MIDDLE = _ranked("[[1, 0], [0.8, 0.6]] + [[0.6, 0.8]] * 20 + [[-1, 0]] * 5", "3, 7, 21")
_SIDES = "[[3] + [s * (i == j) for i in range(8)] for j in range(8) for s in (4, -4)]"
_DOTS = "[[3, 1], [2, 1], [1, 1]]", "inner products 3, 2, 1"
_DISTANCES = "[[1, 1], [1, 2], [1, 3]]", "distances 1, 2, 3"

CASES = (
    Case(
        "ties_cut",
        _BY_ID,
        # A filter or a threshold leaves a smaller tie, which is cut in the same way.
        (
            "equal_scores_order_by_id",
            "a_filtered_tie_is_cut_by_id",
            "a_tie_above_a_threshold_is_cut_by_id",
        ),
        _ranked("[[4, 3]] * 50", "[5]"),
    ),
    Case(
        "ties_cut_large",
        _BY_ID,
        ("a_large_tie_is_cut_by_id",),
        _ranked("[[4, 3]] * 1100", "[5]"),
    ),
    Case("ties_cut_sides", _BY_ID, ("different_vectors_can_tie",), _ranked(_SIDES, "[5]")),
    Case("ties_cut_cosine", _BY_ID, ("a_tie_below_the_top_is_cut_by_id",), _MIDDLE),
    Case("ties_cut_dot", _BY_ID, ("equal_inner_products_order_by_id",), _MIDDLE, "dot"),
    Case("ties_cut_l2", _BY_ID, ("equal_distances_order_by_id",), _MIDDLE, "l2"),
    Case(
        "ties_order",
        "equal scores come in id order",
        # The native view encodes ids, so an engine's collation has no part in the second.
        ("a_whole_tie_is_listed_by_id", "ids_order_by_code_point"),
        _ranked("[[4, 3]] * 12", "[12]"),
    ),
    Case(
        "ties_prefix",
        "among equal scores, top k is a prefix of top k+1",
        ("top_k_is_a_prefix_of_the_next",),
        _among_twins(_PREFIX),
    ),
    Case(
        "ties_offset",
        "paging through equal scores by offset gives the list that one search gives",
        ("offset_continues_the_same_list", "a_small_tie_is_one_list"),
        _among_twins(_OFFSET),
    ),
    Case(
        "ties_repeat",
        "the same search over equal scores gives the same list",
        ("asking_again_changes_nothing", "a_new_handle_changes_nothing"),
        _among_twins(_REPEAT),
    ),
    Case(
        "ties_rewrite",
        "writing tied rows again, unchanged, leaves the list as it was",
        ("a_rewrite_changes_nothing",),
        _among_twins(_REWRITE),
    ),
    Case(
        "ties_close",
        "a slightly better score beats a smaller id",
        ("close_scores_are_not_a_tie",),
        _CLOSE,
    ),
    Case(
        "threshold_edge_cosine",
        _INCLUSIVE,
        ("the_edge_is_inclusive", "the_edge_is_inclusive_at_zero"),
        _kept("[[1, 0], [3, 4], [0, 1], [-1, 0]]", "cosines 1, 0.6, 0, -1", {1.0: 1, 0.0: 3}),
    ),
    Case(
        "threshold_edge_dot",
        _INCLUSIVE,
        ("the_edge_is_inclusive_under_dot",),
        _kept(*_DOTS, {2.0: 2}),
        "dot",
    ),
    Case(
        "threshold_edge_l2",
        _INCLUSIVE,
        ("the_edge_is_inclusive_under_l2",),
        _kept(*_DISTANCES, {2.0: 2}),
        "l2",
    ),
    Case(
        "threshold_own_score",
        "a returned score, given back as the threshold, keeps its row",
        ("a_returned_score_passes_its_own_threshold",),
        _OWN_SCORE,
    ),
    Case(
        "threshold_between_cosine",
        _BETWEEN,
        (
            *("only_scores_above_it_are_kept", "a_near_miss_is_dropped", "zero_is_a_threshold"),
            *("none_is_no_threshold", "no_match_is_an_empty_list"),
            "a_few_thresholds_cut_where_they_say",
        ),
        _kept(
            "[[4, 3], [3, 4], [-3, 4], [-1, 0]]",
            "cosines 0.8, 0.6, -0.6, -1",
            {0.9: 0, 0.6001: 1, 0.5999: 2, 0.0: 2, -0.8: 3, None: 4},
        ),
    ),
    Case(
        "threshold_between_dot",
        _BETWEEN,
        ("it_is_an_inner_product_under_dot",),
        _kept(*_DOTS, {2.5: 1, 1.5: 2, -1.0: 3}),
        "dot",
    ),
    Case(
        "threshold_between_l2",
        _BETWEEN,
        ("it_is_minus_a_distance_under_l2",),
        _kept(*_DISTANCES, {0.5: 0, 1.5: 1, 2.5: 2}),
        "l2",
    ),
    Case(
        "threshold_with_the_cut",
        "limit and offset count within the rows that pass the threshold",
        ("it_combines_with_the_cut",),
        _WITH_THE_CUT,
    ),
)
