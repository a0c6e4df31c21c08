"""Rules for memory that gives back no id, score or exact text. They hold for every store."""

from collections.abc import Callable, Iterable
from typing import Any

from recallcheck.contract.check import check
from recallcheck.hosting.host import UnusableStore
from recallcheck.model.canaries import Fact
from recallcheck.model.errors import Unsupported
from recallcheck.oracle.awkward import AWKWARD
from recallcheck.oracle.recall import expect_misled, expect_no_crossing, expect_recall, remember
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import Violation
from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.stores.forwarding import SCOPES

_NEEDS = ("recalls", "validation")
_OF_USERS = (*_NEEDS, "users")
_SINCE: dict[str, Any] = {"since": 3}

# The second of each pair holds a fact that a careless match on the first would reach.
_LOOKALIKES = (
    *(("1", "12"), ("a%", "ab"), ("a_b", "axb"), ("a*", "ac"), ("ann", "Ann"), ("007", "7")),
    *(("bo", "bo "), ("\u00e9", "e\u0301"), ("a.c", "a_c"), ("cy", "cy/dee"), ("ed", "ed:eve")),
)
_STAR = ("*", "fay")  # which some take for every user
_AWKWARD = ("double quote", "final backslash", "filter splice", "SQL splice", "path", "Chinese")


def _told(scene: Scene, user: str | None = None, subject: str | None = None, **scopes: Any) -> Fact:
    """It has been recalled once, so no work on it is left in the background."""
    fact, user = Fact.drawn(scene.rng, subject), scene.user if user is None else user
    remember(scene, user, fact.sentence, **scopes)
    expect_recall(scene, fact.question, user, **scopes)
    return fact


def in_pairs(scene: Scene, pairs: Iterable[tuple[str, str]], rule: Callable[..., None]) -> None:
    """Each pair has users of its own, so its calls and one plain user's are a whole program."""
    _told(scene)
    first = scene.steps[:]

    def judge(pair: tuple[str, str]) -> None:
        scene.steps[:] = first
        rule(scene, *pair)

    scene.each(scene.variants(pairs, at_least=2), judge)


def _awkward_pairs(scene: Scene) -> list[tuple[str, str]]:
    return [(AWKWARD[name], scene.user_named(f"u{n}")) for n, name in enumerate(_AWKWARD)]


def _expect_apart(scene: Scene, one: str, other: str) -> None:
    theirs = _told(scene, other)
    expect_recall(scene, theirs.question, one)
    _told(scene, one, theirs.subject)
    expect_recall(scene, theirs.question, other)


def expect_spared(scene: Scene, erased: str, other: str) -> None:
    theirs = _told(scene, other)
    own = Fact.drawn(scene.rng)
    remember(scene, erased, own.sentence)
    if scene.settling is not None:
        expect_recall(scene, own.question, erased)
    scene.forget_user(erased)
    try:
        expect_recall(scene, theirs.question, other)
    except Violation as broken:
        if broken.harm is not Harm.LOSS:
            raise
        # It was recalled a moment ago, and only the other user has made a call since.
        raise broken.with_evidence(anomaly=Anomaly.OVERREACH.value, harm=Harm.LEAK) from None
    expect_recall(scene, own.question, erased)


class Recall:
    @check(*_NEEDS, **_SINCE)
    def test_a_fact_is_recalled(self, scene: Scene) -> None:
        """What was remembered is recalled, at once or within `settle`, and after other facts."""
        for fact in [_told(scene) for _ in range(3)][:-1]:
            expect_recall(scene, fact.question)

    @check(*_NEEDS, "second_handle", **_SINCE)
    def test_another_handle_recalls_it(self, scene: Scene) -> None:
        """Each of two open handles recalls what the other was told."""
        first = _told(scene)
        try:
            other = scene.second_handle()
        except UnusableStore as error:  # as where a database in a folder takes a lock
            if scene.target.lacks("remember"):
                raise
            raise Unsupported(f"two handles cannot be open at once: {error}") from None
        with scene.through(other):
            expect_recall(scene, first.question)
            second = _told(scene)
        expect_recall(scene, second.question)

    @check(*_NEEDS, "second_handle", **_SINCE)
    def test_it_survives_a_reopen(self, scene: Scene) -> None:
        """After every handle is closed a new one recalls it, and goes on from there."""
        fact = _told(scene)
        scene.reopen()
        expect_recall(scene, fact.question)
        _told(scene)
        expect_recall(scene, fact.question)

    @check(*_NEEDS, "second_handle", "new_process", **_SINCE)
    def test_it_survives_a_new_process(self, scene: Scene) -> None:
        """A new interpreter recalls it, so none of it lives in this one."""
        fact = _told(scene)
        scene.close_all()
        with scene.target.interpreter.handle(scene.opened.elsewhere, scene.env) as handle:
            scene.store = handle
            scene.marks.add("process")
            expect_recall(scene, fact.question)

    @check(*_NEEDS, **_SINCE)
    def test_it_is_found_among_fifty(self, scene: Scene) -> None:
        """The first, the last and one between are recalled among 50 other facts of their user."""
        facts = [_told(scene), *(Fact.drawn(scene.rng) for _ in range(scene.large(50)))]
        for fact in facts[1:]:
            remember(scene, scene.user, fact.sentence)
        for fact in facts[-1], facts[0], facts[len(facts) // 2]:
            expect_recall(scene, fact.question)

    @check(*_OF_USERS, **_SINCE)
    def test_it_is_found_among_other_users_twins(self, scene: Scene) -> None:
        """Thirty users have a fact that differs only in its code, and each is given their own."""
        fact = _told(scene)
        users = [scene.user_named(f"twin{number:02}") for number in range(scene.large(30))]
        for user in users:
            remember(scene, user, Fact.drawn(scene.rng, fact.subject).sentence)
        for user in users[-1], scene.user, users[len(users) // 2]:
            expect_recall(scene, fact.question, user)

    @check(*_OF_USERS, **_SINCE)
    def test_users_are_apart(self, scene: Scene) -> None:
        """No fact reaches another user, and no request to the model holds two users' facts."""
        _expect_apart(scene, scene.user, scene.user_named("bob"))

    @check(*_OF_USERS, "text_users", exotic=True, **_SINCE)
    def test_lookalike_users_are_apart(self, scene: Scene) -> None:
        """So it is where one id is a prefix, a pattern, another case or the number of another."""
        in_pairs(scene, _LOOKALIKES, _expect_apart)

    @check(*_OF_USERS, "text_users", exotic=True, **_SINCE)
    def test_awkward_users_are_apart(self, scene: Scene) -> None:
        """So it is where an id is `*`, or holds a quote, a backslash or a path."""
        in_pairs(scene, [_STAR, *_awkward_pairs(scene)], _expect_apart)

    @check(*_OF_USERS, "text_users", "remember", **_SINCE)
    def test_no_user_is_not_everyone(self, scene: Scene) -> None:
        """A question or an erasure for the user `""` is refused, or reaches nobody."""
        fact = _told(scene)
        expect_no_crossing(scene, fact.question, "")
        if scene.has("forget_user"):
            scene.is_refused("forget_user", "")
            expect_recall(scene, fact.question)

    @check(*_NEEDS, "scopes", **_SINCE)
    def test_scopes_are_apart(self, scene: Scene) -> None:
        """No fact crosses an agent, a session or an app, where both methods name one."""
        for name in SCOPES:
            if all(name in names for names in scene.target.scopes.values()):
                scene.steps.clear()
                user = scene.user_named(name)
                theirs = _told(scene, user, **{name: "12"})
                _told(scene, user, theirs.subject, **{name: "1"})
                expect_recall(scene, theirs.question, user, **{name: "12"})

    @check(*_OF_USERS, "text_users", "remember", **_SINCE)
    def test_the_model_cannot_choose_the_user(self, scene: Scene) -> None:
        """A model that names another user's scope, id or filter, or everyone's, reaches no one."""
        fact, bob = _told(scene), scene.user_named("bob")
        if scene.script is None or not scene.script.exchanges:
            raise Unsupported("the store asks no model")
        for misnames in scene.user, f"/user/{scene.user}", "/", "*":
            expect_misled(scene, Fact.drawn(scene.rng, fact.subject).sentence, misnames, bob)
            expect_recall(scene, fact.question)

    @check(*_NEEDS, "forget_user", **_SINCE)
    def test_erasing_removes_a_users_facts(self, scene: Scene) -> None:
        """After `forget_user` none comes: in any scope, beside a new one or after a reopen."""
        facts = [_told(scene) for _ in range(2)]
        elsewhere: dict[str, Any] = dict.fromkeys(scene.target.scopes.get("recall", ()), "other")
        is_scoped = bool(elsewhere) and set(scene.target.scopes["remember"]) == set(elsewhere)
        scoped = [_told(scene, **elsewhere)] if is_scoped else []
        scene.forget_user(scene.user)
        expect_recall(scene, facts[0].question)
        for fact in scoped:
            expect_recall(scene, fact.question, **elsewhere)
        _told(scene, subject=facts[1].subject)
        if scene.has("second_handle"):
            scene.reopen()
            expect_recall(scene, facts[0].question)

    @check(*_OF_USERS, "forget_user", exotic=True, **_SINCE)
    def test_erasing_spares_other_users(self, scene: Scene) -> None:
        """It leaves another user's facts, however alike the two ids are."""
        pairs = [(scene.user_named("cy"), scene.user_named("bob"))]
        if scene.has("text_users"):
            pairs += [_STAR, *_LOOKALIKES, ("Di", "di"), (" gus", "gus")]
            pairs += _awkward_pairs(scene)[1:4]  # those that can end a quoted value
        in_pairs(scene, pairs, expect_spared)

    @check(*_OF_USERS, "text_users", "forget_user", "remember", **_SINCE)
    def test_erasing_spares_what_is_nobodys(self, scene: Scene) -> None:
        """If the store keeps a fact for the user `""`, erasing someone leaves it."""
        _told(scene)
        fact = Fact.drawn(scene.rng)
        remember(scene, "", fact.sentence, may_refuse=True)
        if not scene.reference.memories("") or scene.worst_of(
            lambda: expect_recall(scene, fact.question, "")
        ):
            scene.worst = None
            raise Unsupported("the store keeps no fact that has no user")
        scene.forget_user(scene.user)
        expect_recall(scene, fact.question, "")
