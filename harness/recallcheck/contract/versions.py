"""Facts are JSON values with versions that count from 1, and conditional writes obey them."""

from typing import Any

from recallcheck.contract.check import check
from recallcheck.oracle.awkward import AWKWARD, BELOW_A, BY_CODE_POINT, LOOKALIKES
from recallcheck.oracle.contents import common_users, expect_contents
from recallcheck.oracle.facts import (
    delete,
    expect_fact,
    expect_facts,
    expect_keys,
    put,
    save,
    set_fact,
)
from recallcheck.oracle.scene import Scene

_CONDITIONAL = ("put", "get", "expected_version")


class Versions:
    @check("facts")
    def test_a_fact_is_replaced_whole(self, scene: Scene) -> None:
        """A fact reads as it was last set, with nothing merged, and an absent one as None."""
        expect_facts(scene)
        for value in {"city": "Oslo", "pet": "cat"}, {"city": "Lima"}, ["a"], "text":
            set_fact(scene, "profile", value)
            expect_facts(scene)

    @check("facts")
    def test_values_keep_their_type(self, scene: Scene) -> None:
        """Any JSON value comes back as it was, empty and false ones too."""
        scalars = ["007", 7, 7.0, 0.1 + 0.2, 2**53 + 1, True, False, 0, "", None, '{"a": 1}']
        nested = [[], {}, {"a": [1, {"b": None}]}, list(AWKWARD.values()), "long " * 3200]
        values = [*scalars, *nested]
        for number, value in enumerate(values):
            set_fact(scene, f"key{number:02}", value)
        expect_facts(scene)

    @check("facts")
    def test_the_store_keeps_its_own_copy(self, scene: Scene) -> None:
        """Changing a value that was passed in, or that came back, changes nothing stored."""
        write, read = ("put", "get") if scene.has("put", "get") else ("save", "load")
        value: Any = {"pets": ["cat"]}
        scene.reference.put(scene.user, "profile", value)
        scene.call(write, scene.user, "profile", value)
        value["pets"].append("passed in")
        expect_facts(scene)
        returned = scene.call(read, scene.user, "profile")
        getattr(returned, "value", returned)["pets"].append("came back")
        expect_facts(scene)

    @check("facts", exotic=True)
    def test_keys_match_exactly(self, scene: Scene) -> None:
        """Lookalike and awkward keys are all different keys, when set and when deleted."""
        keys = dict.fromkeys([*LOOKALIKES, *AWKWARD.values()])
        first, *others = keys  # which most of the lookalikes look like
        for number, key in enumerate([first, *scene.variants(others, at_least=5)]):
            set_fact(scene, key, number)
        expect_facts(scene)
        if scene.has("validation", "delete"):
            for key in scene.variants(BELOW_A, at_least=1):
                set_fact(scene, key, key)
            for key in scene.variants(("a", "a%", "a_b", "a*", "\u00e9", "7"), at_least=1):
                delete(scene, key)
            expect_facts(scene)

    @check("facts", exotic=True)
    def test_facts_belong_to_one_user(self, scene: Scene) -> None:
        """Users share no values and no versions, though their names or keys run together."""
        joints = scene.variants(("", ":", "/"), at_least=1)
        for number, name in enumerate(["a", "A", "a%", *(f"a{joint}b" for joint in joints)]):
            set_fact(scene, "c", number, scene.user_named(name))
        for key in (f"b{joint}c" for joint in joints):
            set_fact(scene, key, key, scene.user_named("a"))
        set_fact(scene, "d", "d", scene.user_named("ab"))  # a key that shows whose list it is on
        if scene.has("delete"):
            delete(scene, "c", scene.user_named("A"))
        expect_facts(scene)
        if users := common_users(scene):
            for user in users:
                set_fact(scene, "e", f"of {user}", user)
            expect_facts(scene, scene.user_named("a"))

    @check("facts", "insert_batch")
    def test_facts_and_memories_are_apart(self, scene: Scene) -> None:
        """A fact is never recalled as a memory, even if its key is a memory's id."""
        first, second = scene.write(scene.memories(2))
        set_fact(scene, first.memory_id, "a fact")
        set_fact(scene, second.memory_id, "another")
        if scene.has("delete"):
            delete(scene, first.memory_id)
        if scene.has("forget"):
            scene.forget([second])
        expect_contents(scene)
        expect_facts(scene)

    @check("put", "get")
    def test_versions_count_from_one(self, scene: Scene) -> None:
        """Every put adds one to its own key's version, also when the value is the same."""
        for step in range(scene.sizes.repeats):
            put(scene, "counter", step // 2)
        put(scene, "other", "first")
        expect_facts(scene)

    @check("put", "get", "save", "load")
    def test_save_is_a_put(self, scene: Scene) -> None:
        """`save` and `load` work on the same keys and versions as `put` and `get`."""
        for write in save, put, save, save, put:
            write(scene, "city", scene.text())
            expect_facts(scene)

    @check(*_CONDITIONAL)
    def test_the_current_version_wins(self, scene: Scene) -> None:
        """A put that expects the current version is written."""
        for version in range(scene.sizes.repeats):
            put(scene, "city", scene.text(), expected_version=version)
        expect_facts(scene)

    @check(*_CONDITIONAL, tier="full")
    def test_versions_count_past_a_byte(self, scene: Scene) -> None:
        """Version 257 neither wraps round nor fails to equal itself."""
        for version in range(260):
            put(scene, "counter", version, expected_version=version)
        expect_facts(scene)

    @check(*_CONDITIONAL)
    def test_another_version_conflicts(self, scene: Scene) -> None:
        """An older or a newer version raises ConflictError and changes nothing."""
        for value in ("Oslo", "Lima", "Kyiv"):
            put(scene, "city", value)
        for version, value in (2, "stale"), (1, "older"), (4, "ahead"), (2, "Kyiv"):
            put(scene, "city", value, expected_version=version)
            expect_facts(scene)

    @check(*_CONDITIONAL)
    def test_zero_means_must_not_exist(self, scene: Scene) -> None:
        """`expected_version=0` only creates, and a higher one never does."""
        put(scene, "city", "too early", expected_version=1)
        expect_facts(scene)
        for key, value in ("city", "Oslo"), ("nothing", None):
            put(scene, key, value, expected_version=0)
            put(scene, key, "too late", expected_version=0)
        expect_facts(scene)

    @check("put", "get", "delete")
    def test_versions_start_again_after_a_delete(self, scene: Scene) -> None:
        """A deleted key is as if it had never been. Deleting an absent one does nothing."""
        for key in ("city", "city", "city2"):
            put(scene, key, scene.text())
        for key in ("city", "city", "never-used"):
            delete(scene, key)
        expect_facts(scene)
        if scene.has("expected_version"):
            put(scene, "city", "stale", expected_version=2)
        put(scene, "city", "anew")
        expect_facts(scene)

    @check("facts", "keys")
    def test_keys_are_sorted_and_complete(self, scene: Scene) -> None:
        """`keys` lists all of them, past 100, by code point."""
        plain = [f"k{number}" for number in range(scene.large(95))]
        for key in scene.shuffled([*BY_CODE_POINT, *scene.variants(plain, at_least=1)]):
            set_fact(scene, key, 1)
        expect_keys(scene, scene.user)

    @check("facts", "forget_user")
    def test_forget_user_erases_facts(self, scene: Scene) -> None:
        """The user's facts and their versions go, and no one else's."""
        for user in scene.user, scene.user, scene.user_named("ann2"):
            set_fact(scene, "city", scene.text(), user)
        scene.forget_user(scene.user)
        expect_facts(scene)
        set_fact(scene, "city", "anew")
        expect_facts(scene)

    @check("facts", "keys", tier="full")
    def test_a_thousand_facts_are_listed_and_erased(self, scene: Scene) -> None:
        """`keys` and `forget_user` are both complete at 1,010 facts."""
        for number in scene.shuffled(range(1010)):
            set_fact(scene, f"k{number}", number)
        expect_keys(scene, scene.user)
        if scene.has("forget_user"):
            scene.forget_user(scene.user)
            expect_keys(scene, scene.user)

    @check("facts", "second_handle")
    def test_handles_share_values_and_versions(self, scene: Scene) -> None:
        """What one handle sets or deletes, another reads at once and counts on from."""
        handles = [scene.store, scene.second_handle()]
        read = "get" if scene.has("put", "get") else "load"
        if scene.has(*_CONDITIONAL):  # first, since a stale read would hide this loss
            put(scene, "pet", "cat")
            expect_fact(scene, read, scene.user, "pet")
            with scene.through(handles[1]):
                put(scene, "pet", "dog")
            put(scene, "pet", "stale", expected_version=1)
        for step in range(6):
            with scene.through(handles[step % 2]):
                expect_fact(scene, read, scene.user, "city")
                if step == 3 and scene.has("delete"):
                    delete(scene, "city")
                else:
                    set_fact(scene, "city", step)
                expect_facts(scene)
