"""`ttl` is seconds on the injected clock. At the deadline the key is gone from every read."""

from datetime import timedelta

from recallcheck.contract.check import check
from recallcheck.oracle.facts import expect_fact, expect_facts, put, save
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.zones import clocks_go_back, in_each_zone

_NEEDS = ("put", "get", "ttl")


def _after(scene: Scene, *steps: float) -> None:
    """A key that outlives its deadline must not hide one that dies before it."""

    def wait(seconds: float) -> None:
        scene.clock.advance(seconds)
        expect_facts(scene)

    scene.each(steps, wait)


class Expiry:
    @check(*_NEEDS, trials=3, quick_trials=3)
    def test_a_key_is_gone_at_its_deadline(self, scene: Scene) -> None:
        """It is there a millisecond before, and gone from `get`, `load` and `keys` at it."""
        put(scene, "code", "1234", ttl=60)
        put(scene, "lasting", "yes")
        _after(scene, 0, 59.999, 0.001, 3600)

    @check(*_NEEDS)
    def test_each_key_has_its_own_deadline(self, scene: Scene) -> None:
        """Deadlines run from each put, may be fractions of a second, and may be years away."""
        scene.clock.advance(0.25)
        put(scene, "short", 1, ttl=0.5)
        put(scene, "short", 2, scene.user_named("bob"), ttl=10)
        put(scene, "long", 3, ttl=86_400 * 3650)
        _after(scene, 0.375)
        put(scene, "later", 4, ttl=0.5)
        _after(scene, 0.125, 0.375, 10, 86_400 * 3649, 86_400)

    @check(*_NEEDS)
    def test_zero_is_gone_at_once(self, scene: Scene) -> None:
        """`ttl=0` is not "never", and takes an earlier value with it."""
        put(scene, "new", 1, ttl=0)
        put(scene, "old", 1)
        put(scene, "old", 2, ttl=0)
        expect_facts(scene)

    @check(*_NEEDS)
    def test_a_put_without_ttl_clears_the_deadline(self, scene: Scene) -> None:
        """So does `save`."""
        for key, write in ("put", put), ("saved", save if scene.has("save") else put):
            put(scene, key, "brief", ttl=60)
            write(scene, key, "lasting")
        _after(scene, 60, 86_400)

    @check(*_NEEDS)
    def test_a_new_ttl_replaces_the_old(self, scene: Scene) -> None:
        """It may move the deadline either way."""
        put(scene, "longer", 1, ttl=60)
        put(scene, "shorter", 1, ttl=600)
        scene.clock.advance(30)
        put(scene, "longer", 1, ttl=100)
        put(scene, "shorter", 1, ttl=10)
        _after(scene, 10, 20, 69, 1)

    @check(*_NEEDS)
    def test_versions_start_again_after_expiry(self, scene: Scene) -> None:
        """An expired key counts as absent, also when nothing has read it since."""
        for key in ("plain", "plain", "created", "stale"):
            put(scene, key, "old", ttl=60)
        scene.clock.advance(60)
        put(scene, "plain", "new")
        if scene.has("expected_version"):
            put(scene, "created", "new", expected_version=0)
            put(scene, "stale", "new", expected_version=1)
        expect_facts(scene)

    @check(*_NEEDS, "expected_version")
    def test_a_conflict_leaves_the_deadline(self, scene: Scene) -> None:
        """A refused put neither clears, moves nor sets it."""
        put(scene, "brief", 1, ttl=60)
        put(scene, "lasting", 1)
        put(scene, "brief", 2, expected_version=7)
        put(scene, "brief", 2, expected_version=7, ttl=600)
        put(scene, "lasting", 2, expected_version=7, ttl=10)
        _after(scene, 59, 1)

    @check(*_NEEDS, "second_handle")
    def test_the_deadline_is_stored_with_the_key(self, scene: Scene) -> None:
        """A handle that is opened later keeps to it."""
        put(scene, "code", "1234", ttl=60)
        scene.clock.advance(30)
        with scene.through(scene.second_handle()):
            _after(scene, 29, 1)

    @check(*_NEEDS, since=4)
    def test_a_deadline_holds_in_any_host_zone(self, scene: Scene) -> None:
        """It is the same instant under any `TZ`, when clocks go back, and from one to another."""
        scene.clock.set(clocks_go_back(scene.clock().year) - timedelta(minutes=15))
        for turn, _ in enumerate(in_each_zone(scene)):
            if turn == 0:
                put(scene, "carried", 1, ttl=3600)  # which ends with the next zone's own
            put(scene, "code", 2, ttl=1800)
            for seconds in 1799, 1:
                scene.clock.advance(seconds)
                for key in "code", "carried":
                    expect_fact(scene, "get", scene.user, key)
        expect_facts(scene)
