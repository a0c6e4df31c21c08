"""Caches, buffers, tombstones and compaction go wrong only after several calls."""

from typing import Any

from recallcheck.contract.check import check
from recallcheck.model.errors import Unsupported
from recallcheck.oracle.scene import Scene
from recallcheck.programs import awkward_lives
from recallcheck.programs import sequences as plans
from recallcheck.programs.moves import Facts, Memories
from recallcheck.programs.rounds import harm_only, live, play_rounds, refusals_of

# An approximate index may lose a row among the dead ones by luck.
_OPTIONS: dict[str, Any] = {"since": 2, "varying": True}


class Sequences:
    @check("insert_batch", **_OPTIONS)
    def test_memories_side_by_side(self, scene: Scene) -> None:
        """After any few writes, forgets, reads and reopens, every read gives the latest."""
        play_rounds(scene, Memories, plans.of_memories(scene))

    @check("insert_batch", **_OPTIONS)
    def test_a_memory_alone(self, scene: Scene) -> None:
        """So it does with no other call between them, to flush a buffer or clear a cache."""
        last = plans.before_closing(scene, facts=False)
        play_rounds(scene, Memories, plans.of_one_memory(scene), *([team] for team in last))

    @check("facts", **_OPTIONS)
    def test_a_fact(self, scene: Scene) -> None:
        """After any few puts, deletes, reads, reopens and waits, every read gives the latest."""
        last = plans.before_closing(scene, facts=True)
        play_rounds(scene, Facts, plans.of_facts(scene), *([team] for team in last))

    @check("insert_batch", "validation", **_OPTIONS)
    def test_a_refused_write_leaves_no_trace(self, scene: Scene) -> None:
        """It takes nothing away, and no part of it goes out with a later call."""
        if not (refusals := refusals_of(scene)):
            raise Unsupported("the store refuses none of the bad memories that it can be sent")
        play_rounds(scene, Memories, plans.of_refusals(scene, refusals))

    @check(awkward=True, **_OPTIONS)
    def test_awkward_values_survive_every_call(self, scene: Scene) -> None:
        """Each is written at each place in a batch, rewritten, found by its text and forgotten."""
        awkward_lives.live_awkwardly(scene)

    @check("text_users", since=2, awkward=True)
    def test_an_empty_user_is_nobody(self, scene: Scene) -> None:
        """A call for the user `""` is refused or reaches no one. It never means everyone."""
        with harm_only(scene):
            awkward_lives.act_as_nobody(scene)

    @check(since=2)
    def test_arguments_stay_as_they_were(self, scene: Scene) -> None:
        """The store changes no dict or list that it is given, so one can serve two users."""
        awkward_lives.reuse_arguments(scene)

    @check(tier="full", **_OPTIONS)
    def test_a_habit_changes_nothing(self, scene: Scene) -> None:
        """After the same call twenty times in a row, the next write or delete still shows."""
        if scene.has("insert_batch"):
            play_rounds(scene, Memories, plans.habits(scene, facts=False))
        if scene.has("facts"):
            play_rounds(scene, Facts, plans.habits(scene, facts=True))

    @check(tier="full", **_OPTIONS)
    def test_a_long_life_changes_nothing(self, scene: Scene) -> None:
        """Over thousands of small calls by hundreds of users, every read gives the latest."""
        live(scene, *(300, 4000) if plans.is_thorough(scene) else (200, 1000))
