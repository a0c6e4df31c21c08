"""What the run measured about ties and thresholds, in plain words."""

from collections.abc import Sequence

from recallcheck.oracle.data import INSERTION_ORDERS
from recallcheck.results.evidence import show_ids
from recallcheck.results.run import TargetResult
from recallcheck.results.verdict import JUDGED

Measurement = tuple[str, list[tuple[str, str]]]  # a heading, then who did what


def _rows(said: Sequence[tuple[TargetResult, str]]) -> list[tuple[str, str]]:
    """A row for each native target, and one for the normalized ones if they all say the same."""
    normalized = [words for target, words in said if target.view == "normalized"]
    merge = len(normalized) > 1 and len(set(normalized)) == 1
    rows = [
        (f"{target.product}, {target.view}", words)
        for target, words in said
        if not (merge and target.view == "normalized")
    ]
    return [*rows, (f"all {len(normalized)}, normalized", normalized[0])] if merge else rows


def the_same_tie(targets: Sequence[TargetResult]) -> Measurement | None:
    said, expected = [], None
    for target in targets:
        check = target.find("ties.equal_scores_order_by_id")
        if check is None or check.outcome not in JUDGED:
            continue
        lists = {name: ids for name, ids in check.observed.items() if isinstance(ids, list)}
        orders = [order for order in INSERTION_ORDERS if order in lists]
        if "expected" not in lists or not orders:
            continue
        order = next((one for one in orders if lists[one] != lists["expected"]), orders[0])
        if expected is None:
            expected = lists["expected"]
        in_all = check.outcome == "passed" and len(orders) == len(INSERTION_ORDERS)
        note = "right in every insertion order" if in_all else f"inserted {order}"
        said.append((target, f"{show_ids(check.observed[order])}  ({note})"))
    if expected is None:
        return None
    heading = f"The same tie: the top 5 of 50 equal scores should be {show_ids(expected)}."
    return heading, _rows(said)


def at_the_threshold(targets: Sequence[TargetResult]) -> Measurement | None:
    said = [(target, words) for target in targets if (words := _at_the_edge(target))]
    if not said:
        return None
    return "At the threshold: a memory that scores exactly min_score should be kept.", _rows(said)


def _at_the_edge(target: TargetResult) -> str:
    edges = [check for check in target.of_group("threshold") if ".the_edge_" in check.id]
    kept = [check.observed["kept"] for check in edges if "kept" in check.observed]
    if not kept:
        return next((f"n/a: {c.detail}" for c in edges if c.outcome == "unsupported"), "")
    words = "keeps it" if all(kept) else "drops it"
    if any(kept) and not all(kept):
        words += f" at {kept.count(False)} of {len(kept)} edges"
    rounding = target.find("threshold.a_returned_score_passes_its_own_threshold")
    observed = rounding.observed if rounding else {}
    asked, found = observed.get("of"), observed.get("kept_at_true_score")
    if isinstance(asked, int) and isinstance(found, int):
        words += f"; with min_score at their true scores, loses {asked - found} of {asked}"
    return words
