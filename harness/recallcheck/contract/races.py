"""Rules for two calls that overlap. One is held inside the embedder or the model meanwhile."""

from typing import Any

from recallcheck.contract.check import check
from recallcheck.hosting.host import UnusableStore
from recallcheck.model.errors import Unsupported
from recallcheck.oracle.scene import Scene
from recallcheck.programs.troubles import SECONDS, Troubles

_NEEDS = ("memories", "validation")
_SINCE: dict[str, Any] = {"since": 4}


def _race(scene: Scene, where: str, seconds: tuple[str, ...] = SECONDS) -> None:
    troubles = Troubles(scene)
    try:
        if where == "another":
            scene.second_handle()
        elif where == "process":
            scene.elsewhere()
    except UnusableStore as error:  # as where a database in a folder takes a lock
        raise Unsupported(f"two handles cannot be open at once: {error}") from None
    why = "no call asks an embedder or a model of ours, or none can be made from another thread"
    troubles.run(troubles.races(where, seconds), why)


class Races:
    @check(*_NEEDS, "users", **_SINCE)
    def test_two_users_overlap(self, scene: Scene) -> None:
        """Nothing of one user's call ends up with the other user, or is lost."""
        _race(scene, "user", ("write", "ask"))

    @check(*_NEEDS, **_SINCE)
    def test_two_calls_overlap_on_one_handle(self, scene: Scene) -> None:
        """Any two calls, in threads or tasks, end as one order would. The second may wait."""
        _race(scene, "handle")

    @check(*_NEEDS, "second_handle", **_SINCE)
    def test_two_calls_overlap_on_two_handles(self, scene: Scene) -> None:
        """So it is where each has a handle of its own."""
        _race(scene, "another")

    @check(*_NEEDS, "second_handle", "new_process", "sampled", **_SINCE)
    def test_two_calls_overlap_in_two_processes(self, scene: Scene) -> None:
        """So it is where each has a process of its own."""
        _race(scene, "process")
