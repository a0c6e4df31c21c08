"""Finds out, before any check, the ways in which a store is narrow with no trait to say so."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from recallcheck.hosting.calls import Hung
from recallcheck.model.values import Memory
from recallcheck.oracle.refusals import is_deliberate
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import StoreRaised
from recallcheck.oracle.target import Shape, Target
from recallcheck.oracle.timeline import walks


def shape_shown_by(target: Target) -> Shape:
    """A probe that goes wrong shows nothing, and the checks will say what is wrong."""
    shape = Shape()
    if target.lacks("insert_batch"):
        return shape
    with suppress(Exception, Hung), ExitStack() as stack:
        scene = Scene(target, target.usual_metric, "shape probe", 0, stack)
        [memory] = scene.write([scene.memory(content=scene.text(words="walrus lantern orchard"))])
        for probe in _directions, _keywords, _repeats:
            with suppress(Exception):
                shape = probe(scene, memory, shape)
    return shape


def _directions(scene: Scene, memory: Memory, shape: Shape) -> Shape:
    def refuses_oldest_first(by: str) -> bool:
        try:
            scene.call(by, scene.user, 1 if by == "recall_page" else None, 2, sort_order="asc")
        except StoreRaised as raised:
            return _is_meant(raised)
        return False

    if not scene.has("sort_order"):
        return shape
    return replace(shape, newest_first_only=tuple(filter(refuses_oldest_first, walks(scene))))


def _keywords(scene: Scene, memory: Memory, shape: Shape) -> Shape:
    """Any one word of a text finds it, and no other word does, however near in meaning."""

    def finds(word: str) -> bool:
        return bool(scene.call("search", scene.user, word, top_k=3))

    if scene.has("ranking") or not scene.has("search"):
        return shape
    is_lexical = not any(map(finds, ("seal", "lamp"))) and all(map(finds, ("walrus", "orchard")))
    return replace(shape, searches_by_keyword=is_lexical)


def _repeats(scene: Scene, memory: Memory, shape: Shape) -> Shape:
    """A refusal counts only if the same write is taken with a new text."""

    def refusal_of(again: Memory) -> StoreRaised | None:
        try:
            scene.write([again])
        except StoreRaised as raised:
            scene.write([scene.rewritten(again)])
            return raised
        return None

    theirs = scene.memory(user_id=scene.user_named("bob"), content=memory.content)
    shape = replace(shape, refuses_others_texts=refusal_of(theirs) is not None)
    if not _is_meant(refusal_of(scene.memory(content=memory.content))):
        return shape
    shape = replace(shape, refuses_equal_texts=True)
    with suppress(StoreRaised):  # it takes no rewrite at all
        if scene.has("replace") and _is_meant(refusal_of(memory)):
            return replace(shape, refuses_unchanged_texts=True)
    return shape


def _is_meant(raised: StoreRaised | None) -> bool:
    error = None if raised is None else raised.__cause__
    return error is not None and is_deliberate(error)
