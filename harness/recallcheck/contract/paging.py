"""Order is `(created_at, memory_id)`, and any page size gives each memory once."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone

from recallcheck.contract.check import check
from recallcheck.contract.large_data import MICROSECOND, at_times, chat_history, long_history
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import AWKWARD, BY_CODE_POINT
from recallcheck.oracle.comparisons import (
    as_list,
    assert_belong,
    assert_sequence,
    ids_of,
)
from recallcheck.oracle.contents import may_refuse
from recallcheck.oracle.data import NOW
from recallcheck.oracle.reference import by_time
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.timeline import (
    assert_each_once,
    assert_positions,
    directions,
    expect_walk_despite,
    expect_walks,
    read_after,
    read_page,
    walk,
    walk_cursor,
    walk_pages,
    walks,
)
from recallcheck.results.evidence import Anomaly


def _on_three_times(scene: Scene) -> list[Memory]:
    return at_times(scene, [scene.moment() for _ in range(3)] * 10)


def _expect_every_walk(scene: Scene, sizes: Sequence[int]) -> None:
    for by in walks(scene):
        expect_walks(scene, by, sizes)


def _expect_a_long_history(scene: Scene, by: str) -> None:
    expect_walks(scene, by, scene.sizes.long_page_sizes)


def _expect_every_size(scene: Scene, by: str) -> None:
    scene.write(scene.memories(12))
    expect_walks(scene, by, scene.sizes.page_sizes)


def _expect_late_pages(scene: Scene) -> None:
    """A few pages of walks that would take hundreds of calls."""
    whole = ids_of(walk_pages(scene, scene.user, 1000))
    for page, size in (11, 7), (101, 7), (258, 3), (1001, 1), (len(whole), 1):
        got = ids_of(read_page(scene, scene.user, page, size))
        expected = whole[(page - 1) * size : page * size]
        assert_sequence(scene, expected, got, Anomaly.SKIPPED, "position")


def _expect_page(scene: Scene, memories: Sequence[Memory], page: int, order: str) -> None:
    got = read_page(scene, scene.user, page, 1000, order)
    expected = by_time(memories, order)[(page - 1) * 1000 : page * 1000]
    # By time alone, since a custom store may break ties either way.
    assert_belong(scene, scene.user, got)
    if [m.created_at for m in got] != [m.created_at for m in expected]:
        assert_positions(scene, ids_of(expected), got)


@expectation
def expect_a_huge_page_or_refusal(scene: Scene, by: str, size: int = 1500) -> None:
    """A page that is cut short in silence would pass for the last."""
    with may_refuse(scene):
        assert_each_once(scene, scene.user, walk(scene, by, scene.user, size))


def _assert_newest(scene: Scene, timeline: list[str], returned: object) -> None:
    got = as_list(scene, returned, "Memory")
    if ids_of(got) == timeline[::-1][:5] and scene.has("sort_order"):
        assert_sequence(scene, timeline[:5], ids_of(got), Anomaly.DEFAULT, "position")
    else:
        assert_positions(scene, timeline[:5], got)


class Paging:
    @check("recall_page")
    def test_pages_follow_time(self, scene: Scene) -> None:
        """Pages count from 1 and run by time, in either direction, at every page size."""
        _expect_every_size(scene, "recall_page")

    @check("recall_page", "given_times")
    def test_newest_comes_first_by_default(self, scene: Scene) -> None:
        """Without `sort_order`, the order is descending."""
        expected = ids_of(by_time(scene.write(scene.memories(8)), "desc"))
        _assert_newest(scene, expected, scene.call("recall_page", scene.user, 1, 5))
        if scene.has("recall_after"):
            _assert_newest(
                scene, expected, scene.call("recall_after", scene.user, None, 5).memories
            )

    @check("recall_page")
    def test_past_the_end_is_empty(self, scene: Scene) -> None:
        """A page past the end is empty, and so is the first page of an unknown user."""
        scene.write(scene.memories(6))
        asked = [(scene.user, 3), (scene.user, 4), (scene.user, 500), (scene.user_named("bob"), 1)]
        for order in directions(scene, "recall_page"):
            for user, page in asked:
                got = read_page(scene, user, page, 3, order)
                assert_positions(scene, [], got, user)

    @check("recall_page", trials=3, quick_trials=2)
    def test_equal_times_give_each_memory_once(self, scene: Scene) -> None:
        """Pages neither repeat nor skip memories that share a timestamp."""
        scene.write(_on_three_times(scene))
        expect_walks(scene, "recall_page", [4, 7], ordered=False)

    @check("timeline", trials=3)
    def test_equal_times_order_by_id(self, scene: Scene) -> None:
        """Memories that share a timestamp are ordered by id, and `desc` is `asc` reversed."""
        scene.write(_on_three_times(scene))
        _expect_every_walk(scene, [30, 4])

    @check("timeline", "text_ids", "given_times", exotic=True)
    def test_ids_order_by_code_point(self, scene: Scene) -> None:
        """Ids compare by code point: not as numbers, by a locale or in UTF-16."""
        moment = scene.moment()
        scene.write([scene.memory(memory_id=one, created_at=moment) for one in BY_CODE_POINT])
        _expect_every_walk(scene, [20, 1])

    @check("timeline", "given_times")
    def test_order_is_by_instant(self, scene: Scene) -> None:
        """10:00+09:00 comes before 02:00Z, though its text sorts after it."""
        zones = [timezone(timedelta(hours=hours)) for hours in (9, 0, -8, 5.5, 14, -11, 1, -3)]
        start = scene.moment()
        instants = [start + timedelta(minutes=minutes) for minutes in range(len(zones))]
        scene.write(at_times(scene, list(map(datetime.astimezone, instants, zones))))
        _expect_every_walk(scene, [3])

    @check("timeline", "given_times")
    def test_microseconds_count(self, scene: Scene) -> None:
        """Times a microsecond apart keep their order, also across a whole second."""
        second = scene.moment()
        scene.write(at_times(scene, [second + step * MICROSECOND for step in range(-8, 8)]))
        _expect_every_walk(scene, [20, 3])

    @check("timeline", "given_times", awkward=True)
    def test_distant_times_keep_their_order(self, scene: Scene) -> None:
        """Times before 1970, at its very start, in the future and after 2038 sort like any."""
        years = (1901, 1969, 1970, 1971, 2001, 2002, NOW.year + 1, 2039, 2200)
        scene.write(at_times(scene, [datetime(year, 1, 1, tzinfo=UTC) for year in years]))
        _expect_every_walk(scene, [20, 1])

    @check("timeline", "replace", "given_times")
    def test_order_follows_created_at_after_a_rewrite(self, scene: Scene) -> None:
        """A rewritten memory moves only if its `created_at` does."""
        oldest, second, third, *_ = by_time(scene.write(scene.memories(8)), "asc")
        scene.write([oldest, scene.rewritten(second)])
        _expect_every_walk(scene, [3])
        scene.write([scene.rewritten(third, created_at=NOW)])
        _expect_every_walk(scene, [3])

    @check("recall_page", data=long_history)
    def test_two_thousand_memories_by_page(self, scene: Scene) -> None:
        """A long history with equal and nearly equal times pages whole and in order."""
        _expect_a_long_history(scene, "recall_page")
        _expect_late_pages(scene)
        expect_a_huge_page_or_refusal(scene, "recall_page")

    @check("recall_after")
    def test_cursor_follows_time(self, scene: Scene) -> None:
        """A cursor walk runs by time, in either direction, at every page size, and then ends."""
        assert_belong(scene, scene.user, walk_cursor(scene, scene.user, 3))
        _expect_every_size(scene, "recall_after")

    @check("recall_after", trials=3, quick_trials=2)
    def test_cursor_gives_equal_times_once(self, scene: Scene) -> None:
        """A cursor that stops among equal times neither skips nor repeats the rest of them."""
        scene.write(_on_three_times(scene))
        expect_walks(scene, "recall_after", [4, 7], ordered=False)

    @check("recall_after", "text_ids", awkward=True)
    def test_cursor_may_stop_at_any_id(self, scene: Scene) -> None:
        """A quote or a separator in the last id of a page does not damage the cursor."""
        moment, ids = scene.moment(), [*AWKWARD.values(), "a|b", "a;b"]
        scene.write([scene.memory(memory_id=one, created_at=moment) for one in ids])
        expect_walks(scene, "recall_after", [1], ordered=False)

    @check("recall_after")
    def test_cursor_survives_inserts(self, scene: Scene) -> None:
        """Memories written between steps, behind the cursor or ahead, displace no other."""
        scene.write(scene.memories(scene.sizes.walked))
        for order in directions(scene, "recall_after"):
            expect_walk_despite(scene, "insert", 4, order)

    @check("recall_after", "forget")
    def test_cursor_survives_deletes(self, scene: Scene) -> None:
        """Forgetting memories between steps, even the cursor's own, displaces no other."""
        for order in directions(scene, "recall_after"):
            scene.write(scene.memories(scene.sizes.walked))
            expect_walk_despite(scene, "forget", 4, order)

    @check("recall_after", "replace", "given_times")
    def test_cursor_survives_rewrites(self, scene: Scene) -> None:
        """A memory rewritten between steps with the same `created_at` still comes once."""
        scene.write(scene.memories(scene.sizes.walked))
        for order in directions(scene, "recall_after"):
            expect_walk_despite(scene, "rewrite", 4, order)

    @check("recall_after", "given_times")
    def test_cursor_can_be_used_again(self, scene: Scene) -> None:
        """A retry, another page size and another handle all continue from the same place."""
        expected = ids_of(by_time(scene.write(scene.memories(12)), "desc"))[4:]
        cursor = read_after(scene, scene.user, None, 4).next_cursor
        other = scene.second_handle() if scene.has("second_handle") else scene.store
        for handle, size in (scene.store, 4), (scene.store, 4), (scene.store, 2), (other, 6):
            with scene.through(handle):
                got = read_after(scene, scene.user, cursor, size).memories
            assert_positions(scene, expected[:size], got)

    @check("recall_after", data=long_history)
    def test_two_thousand_memories_by_cursor(self, scene: Scene) -> None:
        """A long history with equal and nearly equal times is walked whole and in order."""
        _expect_a_long_history(scene, "recall_after")
        expect_a_huge_page_or_refusal(scene, "recall_after")

    @check("timeline", tier="full")
    def test_twenty_thousand_memories(self, scene: Scene) -> None:
        """A history past any engine's cap on rows or offsets is walked whole and in order."""
        memories = scene.write_in_batches(chat_history(scene, 20_000))
        # Each numbered page costs some engines a read of them all, so the cursor does the walk.
        expect_walks(scene, walks(scene)[-1], [1000])
        if scene.has("recall_page", "recall_after", "given_times"):
            for order, page in zip(directions(scene, "recall_page") * 2, (17, 20), strict=False):
                if scene.has("deep_pages"):
                    _expect_page(scene, memories, page, order)
                    continue
                _expect_page(scene, memories, 16, order)
                with may_refuse(scene):  # an error is its stated limit, and an empty page is not
                    _expect_page(scene, memories, page, order)
