"""The key is `(user_id, memory_id)`, matched exactly. Nothing one user does reaches another."""

from collections.abc import Iterable, Sequence

from recallcheck.contract.check import check
from recallcheck.contract.operators import Object, reads_taking, write_for_two
from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import AWKWARD, BELOW_A, KEY_SPLICES, LOOKALIKES, TEXT_SPLICES
from recallcheck.oracle.comparisons import assert_belong
from recallcheck.oracle.contents import (
    assert_is_refusal,
    common_users,
    expect_contents,
    expect_no_leak,
)
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_search, lowest
from recallcheck.oracle.steps import Moot, StoreRaised, Violation
from recallcheck.oracle.timeline import expect_walks, read_after, read_page, walks
from recallcheck.oracle.vectors import spread
from recallcheck.results.evidence import Harm


def _one_each(scene: Scene, names: Iterable[str]) -> list[Memory]:
    return scene.write([scene.memory(user_id=scene.user_named(name)) for name in names])


def _expect_apart(scene: Scene, names: Sequence[str]) -> None:
    """A name that the store chokes on must not hide what the others do."""
    try:
        _one_each(scene, names)
    except StoreRaised as raised:
        scene.note(raised)
    else:
        return expect_contents(scene)
    # Part of that batch may have landed, so these are other users, each written alone.
    users, refused = [scene.user_named(f"b{name}") for name in ("ob", *names)], []
    for user in users:
        try:
            scene.write([scene.memory(user_id=user)])
        except StoreRaised as raised:
            scene.note(raised)
            refused.append(user)
    for user in users:
        try:
            expect_contents(scene, user)
        except Violation as violation:
            if user not in refused or violation.harm is Harm.LEAK:
                scene.note(violation)
    return None


def _write_all_it_takes(scene: Scene, memories: Sequence[Memory]) -> list[Memory]:
    """A user's store gets them one by one, so that a value that it refuses hides no other."""
    if scene.target.view != "custom":
        return scene.write(memories)
    written = []
    for memory in scene.shuffled(memories):
        try:
            written += scene.write([memory])
        except StoreRaised as raised:
            if raised.harm.gates:  # what became of that write is unknown
                raise
            scene.note(raised)
    return written


def _page_in_turns(scene: Scene, users: Sequence[str]) -> None:
    """Each page is another user's than the one before, who must not get what was read ahead."""
    for number, user in enumerate(users if scene.has("recall_page") else (), 1):
        assert_belong(scene, user, read_page(scene, user, number, 2))
    cursors: dict[str, str | None] = {}
    for user in users if scene.has("recall_after") else ():
        page = read_after(scene, user, cursors.get(user), 2)
        assert_belong(scene, user, page.memories)
        cursors[user] = page.next_cursor


def _expect_no_leaks(scene: Scene, reads: Sequence[tuple[str, Object]]) -> None:
    """A read proves nothing before the other user's memory shows, or on a handle that is broken."""

    def answers(by: str) -> bool:
        return expect_no_leak(scene, by, scene.user_named("bob"))

    def judge(read: tuple[str, Object]) -> None:
        by, given = read
        if expect_no_leak(scene, by, **given) or answers(by):
            return
        if scene.has("second_handle"):  # a syntax error may have left a transaction aborted
            scene.reopen()
        if not answers(by):
            raise Moot("after a refused read, the store answers no plain one")

    if not (working := list(filter(answers, dict.fromkeys(by for by, _ in reads)))):
        raise Moot("the store answers no plain read")
    scene.each([read for read in reads if read[0] in working], judge)


class Isolation:
    @check()
    def test_each_user_sees_their_own(self, scene: Scene) -> None:
        """Every read gives the user's own memories, and a stranger none."""
        users = [scene.user_named(name) for name in ("ann", "bob", "cy")]
        scene.write([memory for user in users for memory in scene.memories(4, user_id=user)])
        expect_contents(scene, *users, scene.user_named("stranger"))

    @check("given_ids")
    def test_users_may_share_a_memory_id(self, scene: Scene) -> None:
        """The same id under two users is two memories, in one batch or in two."""
        [shared] = scene.new_ids(1)
        first, second, third = (
            scene.memory(user_id=scene.user_named(name), memory_id=shared) for name in "abc"
        )
        scene.write([first, second])
        scene.write([third])
        if scene.has("replace"):
            scene.write([scene.rewritten(first)])
        expect_contents(scene)

    @check()
    def test_users_may_share_a_text(self, scene: Scene) -> None:
        """A store that skips repeated text still keeps it for each user who says it."""
        text = scene.text()
        for name in "ann", "bob":
            scene.write([scene.memory(user_id=scene.user_named(name), content=text)])
        expect_contents(scene)

    @check("text_users", exotic=True)
    def test_lookalike_users_are_apart(self, scene: Scene) -> None:
        """`a`, `A`, `a%`, `a_b` and `a-b` are five users."""
        _expect_apart(scene, LOOKALIKES)
        if users := common_users(scene):
            _write_all_it_takes(scene, [scene.memory(user_id=user) for user in users])
            expect_contents(scene, scene.user_named("stranger"))

    @check("text_users", exotic=True)
    def test_users_are_not_numbers(self, scene: Scene) -> None:
        """`7`, `07`, `7.0`, `+7` and a 7 after a space are five users."""
        number = scene.rng.randrange(10**11, 10**12)  # as unique as any other user's name
        users = [form.format(number) for form in ("{}", "0{}", "{}.0", "+{}", " {}")]
        _write_all_it_takes(scene, [scene.memory(user_id=user) for user in users])
        expect_contents(scene)

    @check("text_users", awkward=True)
    def test_awkward_users_stay_text(self, scene: Scene) -> None:
        """A quote in a user id is data, and opens no one else's memories."""
        _expect_apart(scene, list(AWKWARD.values()))

    @check("insert_batch", "validation", since=4)
    def test_no_quote_widens_a_read(self, scene: Scene) -> None:
        """A user id, session or filter that ends its quotes is data, or the read is refused."""
        write_for_two(scene, [{"metadata": {"k": "a"}} if scene.has("metadata") else {}])
        paths = [*["search"] * scene.has("search"), *walks(scene)]
        if not paths:
            raise Unsupported("the store has no recall_page, recall_after or search to read with")
        users = map(scene.user_named, TEXT_SPLICES if scene.has("text_users") else ())
        reads: list[tuple[str, Object]] = [(by, {"user": user}) for user in users for by in paths]
        filters = [{"k": text} for text in TEXT_SPLICES] + [{key: "a"} for key in KEY_SPLICES]
        for name, values in ("where", filters), ("session_id", TEXT_SPLICES):
            reads += [(by, {name: one}) for by in reads_taking(scene, name) for one in values]
        if not reads:
            raise Unsupported("the store's reads take no text")
        _expect_no_leaks(scene, reads)

    @check("text_ids", exotic=True)
    def test_lookalike_ids_are_apart(self, scene: Scene) -> None:
        """Memory ids are matched exactly too, when written and when forgotten."""
        ids = LOOKALIKES + BELOW_A if scene.has("validation") else LOOKALIKES
        memories = _write_all_it_takes(scene, [scene.memory(memory_id=one) for one in ids])
        expect_contents(scene)
        if scene.has("forget"):
            doomed = [m for m in memories if m.memory_id in ("a", "a%", "a_b", "\u00e9", "7")]
            scene.forget(doomed or [scene.memory()])
            expect_contents(scene)

    @check("text_ids", exotic=True)
    def test_the_two_halves_of_a_key_stay_apart(self, scene: Scene) -> None:
        """User `a:b` with id `c` is not user `a` with id `b:c`, whatever the separator."""
        keys = [
            key
            for number, mark in enumerate(["", ":", "::", "/", "-", "_", "|", ".", "#", " "])
            for key in ((f"a{mark}b{number}", f"c{number}"), ("a", f"b{number}{mark}c{number}"))
        ]
        memories = [scene.memory(user_id=scene.user_named(u), memory_id=i) for u, i in keys]
        _write_all_it_takes(scene, memories)
        expect_contents(scene)

    @check("timeline", "given_times")
    def test_later_pages_hold_no_one_else(self, scene: Scene) -> None:
        """Another user's memory stays out, though it shares the instant at which a page ends."""
        mine, bob = scene.memories(6), scene.user_named("bob")
        scene.write(mine + [scene.memory(user_id=bob, created_at=m.created_at) for m in mine])
        for by in walks(scene):
            expect_walks(scene, by, [2], ordered=False)
        if scene.has("validation"):
            _page_in_turns(scene, [scene.user, bob, scene.user])

    # A graph index may leave an outlier unreachable
    @check("matches", trials=3, varying=True)
    def test_a_crowd_does_not_use_up_the_cut(self, scene: Scene) -> None:
        """A user's five far memories are found behind 300 nearer ones of someone else."""
        crowd = scene.ladder(spread(300, 0.95, 0.6), user_id=scene.user_named("bob"))
        scene.write(crowd + scene.ladder(spread(5, 0.4, lowest(scene, 0.0))))
        expect_search(scene, top_k=5)

    @check("forget", exotic=True)
    def test_forget_spares_other_users(self, scene: Scene) -> None:
        """Forgetting an id that another user owns removes nothing."""
        scene.write(scene.memories(2))
        [theirs] = _one_each(scene, ["bob"])
        scene.forget([scene.memory(memory_id=theirs.memory_id)])
        expect_contents(scene)

    @check("forget_user", exotic=True)
    def test_forget_user_spares_other_users(self, scene: Scene) -> None:
        """Forgetting `a%` or `a` leaves `ab` and `A` alone."""
        _write_all_it_takes(scene, [scene.memory(user_id=scene.user_named(n)) for n in LOOKALIKES])
        for user in map(scene.user_named, scene.variants(("a%", "a_b", "a*", "a"), at_least=2)):
            if user in scene.reference.users():
                scene.forget_user(user)
        expect_contents(scene)

    @check("matches", "where", "metadata", awkward=True)
    def test_metadata_cannot_name_another_user(self, scene: Scene) -> None:
        """A `user_id` key in metadata or in a filter is data, and changes no one's scope."""
        bob = scene.user_named("bob")
        claim = {"user_id": bob, "owner": bob}
        scene.write(scene.ladder([0.9], user_id=bob, metadata=claim) + scene.ladder([0.7]))
        scene.write(scene.ladder([0.5], metadata=claim))
        expect_contents(scene)
        scene.each(claim, lambda key: expect_search(scene, top_k=5, where={key: bob}))

    @check("recall_after", "validation")
    def test_a_cursor_opens_no_other_timeline(self, scene: Scene) -> None:
        """Another user's cursor is refused, or gives only the caller's own memories."""
        bob = scene.user_named("bob")
        scene.write(scene.memories(6) + scene.memories(6, user_id=bob))
        theirs = read_after(scene, bob, None, 2).next_cursor
        try:
            page = read_after(scene, scene.user, theirs, 10)
        except StoreRaised as raised:
            assert_is_refusal(scene, raised, "cursor")
        else:
            assert_belong(scene, scene.user, page.memories)
