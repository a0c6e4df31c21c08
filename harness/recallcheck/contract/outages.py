"""Rules for a call during which the embedder, the model or the database fails."""

from collections.abc import Iterable
from typing import Any

from recallcheck.contract.check import check
from recallcheck.hosting.host import UnusableStore
from recallcheck.model.errors import Unsupported
from recallcheck.oracle.damage import DAMAGES, expect_damage_to_show, files_of
from recallcheck.oracle.doubts import expect_a_plain_reopen
from recallcheck.oracle.scene import Scene
from recallcheck.programs.troubles import DELETES, EDITS, OF_A_PROVIDER, READS, WRITES, Troubles

_NEEDS = ("memories", "validation")
_SINCE: dict[str, Any] = {"since": 4}


def _fail_the_provider(scene: Scene, kinds: Iterable[str], ways: int = 0) -> None:
    troubles = Troubles(scene)
    trials = troubles.outages(list(kinds), OF_A_PROVIDER, ways)
    troubles.run(trials, "these calls ask no embedder or model of ours")


def _fail_the_database(scene: Scene, kinds: Iterable[str]) -> None:
    try:
        scene.start_over(proxied=True)
    except UnusableStore as error:
        raise Unsupported(f"it does not open behind a proxy: {error}") from None
    troubles = Troubles(scene)
    trials = troubles.outages(list(kinds), ["database"])
    troubles.run(trials, "these calls send nothing to the host and port of env.url")


class Outages:
    @check(*_NEEDS, "sampled", **_SINCE)
    def test_a_failure_is_not_swallowed(self, scene: Scene) -> None:
        """While the embedder or the model is down, a write or a read raises or is right."""
        _fail_the_provider(scene, ["write", "ask"], ways=2)

    # A check reports one fault, and a write most often asks the embedder first.
    @check(*_NEEDS, "sampled", **_SINCE)
    def test_a_write_needs_its_model(self, scene: Scene) -> None:
        """While only the model is down, a write raises or has happened."""
        troubles = Troubles(scene)
        trials = troubles.outages(["write"], ["model"], ways=1)
        troubles.run(trials, "a write asks no model of ours")

    @check(*_NEEDS, **_SINCE)
    def test_a_write_meets_a_failing_provider(self, scene: Scene) -> None:
        """Whichever request fails, and however: it raises or it happened, and the handle works."""
        _fail_the_provider(scene, WRITES)

    @check(*_NEEDS, **_SINCE)
    def test_a_change_meets_a_failing_provider(self, scene: Scene) -> None:
        """A rewrite, an update or a delete that raises leaves the old memory or the new, whole."""
        _fail_the_provider(scene, EDITS | DELETES)

    @check(*_NEEDS, **_SINCE)
    def test_a_read_meets_a_failing_provider(self, scene: Scene) -> None:
        """It raises or is right, and the next read is right. "No memories" reports no outage."""
        _fail_the_provider(scene, READS)

    @check(*_NEEDS, "database", **_SINCE)
    def test_a_write_meets_a_failing_database(self, scene: Scene) -> None:
        """A request is refused or cut, or its reply lost: it raises, or is stored just once."""
        _fail_the_database(scene, WRITES)

    @check(*_NEEDS, "database", **_SINCE)
    def test_a_change_meets_a_failing_database(self, scene: Scene) -> None:
        """A rewrite, an update or a delete that returns has happened, and none is half made."""
        _fail_the_database(scene, EDITS | DELETES)

    @check(*_NEEDS, "database", **_SINCE)
    def test_a_read_meets_a_failing_database(self, scene: Scene) -> None:
        """It raises or is right, and the handle connects again."""
        _fail_the_database(scene, READS)

    @check(*_NEEDS, "second_handle", "own_files", **_SINCE)
    def test_a_damaged_file_is_not_an_empty_store(self, scene: Scene) -> None:
        """With a few bytes of a file spoilt, it raises or keeps most, and destroys no more."""
        Troubles(scene).fill(6)
        expect_a_plain_reopen(scene)
        files = files_of(scene)
        cases = [(number, how) for number in range(len(files)) for how in DAMAGES]
        scene.each(cases, lambda case: expect_damage_to_show(scene, *case))
