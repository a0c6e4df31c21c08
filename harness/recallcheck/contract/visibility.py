"""An acknowledged write or delete shows at once, on every read path and handle."""

from collections.abc import Callable
from typing import Any

from recallcheck.contract.check import check
from recallcheck.model.values import Memory
from recallcheck.oracle.contents import expect_contents
from recallcheck.oracle.scene import Scene

_ROOM = 20  # every read asks for the same amount, so that a cache would answer it


def _expect_seen(scene: Scene, change: Callable[[Memory], object], writer: Any = None) -> None:
    """Read, change and read again, with no pause, several times over."""
    changes = scene.sizes.rounds
    for others in scene.sizes.cached:
        memories, room = scene.write(scene.memories(changes + others)), _ROOM + 2 * others
        expect_contents(scene, size=room)
        for memory in memories[:changes]:
            with scene.through(scene.store if writer is None else writer):
                change(memory)
            expect_contents(scene, size=room)


def _expect_user_gone(scene: Scene, writer: Any) -> None:
    for _ in range(scene.sizes.rounds // 2):
        scene.write(scene.memories(3))
        expect_contents(scene, size=_ROOM)
        with scene.through(writer):
            scene.forget_user(scene.user)
        expect_contents(scene, size=_ROOM)


def _expect_all_on_a_new_handle(scene: Scene, count: int) -> None:
    fields = {"session_id": "s", "metadata": {"topic": "pets"}} if scene.has("metadata") else {}
    full = scene.memory(None, created_at=scene.moment().replace(microsecond=123_457), **fields)
    scene.write([*scene.memories(count - 1), full])
    with scene.through(scene.second_handle()):
        scene.write([scene.memory()])
        expect_contents(scene, whole=True)


class Visibility:
    @check()
    def test_a_write_shows_at_once(self, scene: Scene) -> None:
        """The read after a write has it, even if the same read just came back empty."""
        expect_contents(scene, size=_ROOM)
        _expect_seen(scene, lambda _: scene.write([scene.memory()]))

    @check("replace")
    def test_a_rewrite_shows_at_once(self, scene: Scene) -> None:
        """The read after a rewrite has the new text."""
        _expect_seen(scene, lambda memory: scene.write([scene.rewritten(memory)]))

    @check("forget")
    def test_a_forget_shows_at_once(self, scene: Scene) -> None:
        """The read after a forget no longer has the memory."""
        _expect_seen(scene, lambda memory: scene.forget([memory]))

    @check("forget_user")
    def test_a_forgotten_user_is_gone_at_once(self, scene: Scene) -> None:
        """That includes memories written a moment before."""
        _expect_user_gone(scene, scene.store)

    @check("second_handle")
    def test_a_write_shows_on_another_handle(self, scene: Scene) -> None:
        """A handle that has already read sees what another one writes."""
        _expect_seen(scene, lambda _: scene.write([scene.memory()]), scene.second_handle())

    @check("second_handle", "replace")
    def test_a_rewrite_shows_on_another_handle(self, scene: Scene) -> None:
        """A handle that has read the old text sees the new one."""
        _expect_seen(scene, lambda m: scene.write([scene.rewritten(m)]), scene.second_handle())

    @check("second_handle", "forget")
    def test_a_forget_shows_on_another_handle(self, scene: Scene) -> None:
        """A handle that has read a memory sees it go."""
        _expect_seen(scene, lambda memory: scene.forget([memory]), scene.second_handle())

    @check("second_handle", "forget_user")
    def test_a_forgotten_user_is_gone_on_another_handle(self, scene: Scene) -> None:
        """One handle forgets what another has just written."""
        _expect_user_gone(scene, scene.second_handle())

    @check("second_handle")
    def test_a_new_handle_has_everything(self, scene: Scene) -> None:
        """It reads every field of 110 memories, and what it writes displaces none."""
        _expect_all_on_a_new_handle(scene, 110)

    @check("second_handle", tier="full")
    def test_a_new_handle_loads_past_a_thousand(self, scene: Scene) -> None:
        """The same holds for 1,100 memories, which are more than one page to load."""
        _expect_all_on_a_new_handle(scene, 1100)
