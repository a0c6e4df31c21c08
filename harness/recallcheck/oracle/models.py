"""A store that is reopened with another embedding model, and then with its first one again."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from recallcheck.hosting.host import UnusableStore
from recallcheck.hosting.lent_embedder import OtherModel
from recallcheck.model.canaries import Fact, canaries_in
from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Memory
from recallcheck.oracle.doubts import ask, expect_kept, question, texts_in
from recallcheck.oracle.recall import remember
from recallcheck.oracle.scene import Scene, expectation_with_writes
from recallcheck.oracle.steps import StoreRaised, Violation
from recallcheck.oracle.vectors import DIM
from recallcheck.results.evidence import Anomaly, Harm, brief

__tracebackhide__ = True

_T = TypeVar("_T")


@contextmanager
def _configured(scene: Scene, model: OtherModel) -> Iterator[None]:
    scene.close_all()
    scene.lent.other = model
    if scene.script is not None:
        scene.script.other_model = model
    try:
        yield
    finally:
        scene.close_all()
        scene.lent.other = None
        if scene.script is not None:
            scene.script.other_model = None


def _sent(scene: Scene) -> list[str]:
    """The canaries of the texts that were embedded so far, each as often as it was."""
    return canaries_in(
        " ".join([*scene.lent.sent, *(scene.script.embedded if scene.script else ())])
    )


@expectation_with_writes
def expect_another_model(scene: Scene, dim: int, user: str | None = None) -> None:
    """It refuses the model, or embeds its memories again. Back on the first, it has them all."""
    user, model = user or scene.user, OtherModel(dim, dim / DIM)
    live, found = list(scene.reference.memories(user).values()), None
    is_refused = True
    with _configured(scene, model), suppress(UnusableStore, StoreRaised):
        found = _under(scene, model, live)
        is_refused = False
    words = "the same width" if dim == DIM else "another width"
    try:
        scene.store = scene.second_handle()
        expect_kept(scene, user)
    except UnusableStore as error:
        if is_refused:  # so that neither model opens it
            detail = f"after a model of {words} was refused, the first is too: {error}"
            raise scene.violation(
                Anomaly.RAISED, detail, method="Opening", error="an error"
            ) from error
    except Violation as broken:
        if broken.anomaly not in (Anomaly.MISSING, Anomaly.EMPTIED, Anomaly.UNFINDABLE):
            raise found if found and found.harm is Harm.LOSS else broken from None
        raise broken.with_evidence(cause="model_wipes") from None
    if found is not None:
        raise found
    if not is_refused and not model.is_used:
        raise Unsupported("the store does not take its model from env.embedder")


def _under(scene: Scene, model: OtherModel, live: list[Memory]) -> Violation | None:
    before, own = _sent(scene), canaries_in(" ".join(memory.content for memory in live))
    scene.store = scene.second_handle()
    deadline = time.monotonic() + scene.traits.settle  # it may embed them again in the background

    def left(find: Callable[[], list[_T]]) -> list[_T]:
        while (found := find()) and time.monotonic() < deadline:
            time.sleep(0.05)
        return found

    def not_embedded_again() -> list[str]:
        after = _sent(scene)
        return [one for one in own if model.is_used and after.count(one) == before.count(one)]

    with _unsettled(scene):
        try:
            hidden = left(lambda: [one for one in live if not _is_found(scene, model, one)])
        finally:
            call = scene.last_call
            _write_one(scene)  # a store may look at the width only when it writes
            scene.last_call = call
    if hidden:
        detail = f"with the model {model.name}, {len(hidden)} of {len(live)} memories are not found"
        found = scene.violation(Anomaly.MISSING, detail, brief(hidden[0].content), "no error")
        return found.with_evidence(cause="model_hides")
    if left(not_embedded_again):
        detail = f"with the model {model.name}, it answers from vectors that it did not make again"
        return scene.violation(Anomaly.MIXED_MODELS, detail, "an error, or new vectors")
    return None


@contextmanager
def _unsettled(scene: Scene) -> Iterator[None]:
    """The reads that wait for a write search by its text, and so would embed that again."""
    settling, scene.settling = scene.settling, None
    try:
        yield
    finally:
        scene.settling = settling
        if settling is not None:
            settling.wrote()


def _is_found(scene: Scene, model: OtherModel, memory: Memory) -> bool:
    """By the new vector of its question, or by the old one, which a floor cannot have cut."""
    call, fact = question(scene, memory.user_id, memory), Fact.of(memory.content)
    for passes_for_first in False, True:
        model.passes_for_first = passes_for_first
        if call.action == "search" and fact is not None:
            # Not by its text, whose embedding would pass for the memory's. Nor twice by one query.
            query = fact.question + "?" * passes_for_first
            scene.embedder.plant(query, scene.embedder.embed(memory.content))
            call = call.giving(query=query)
        try:
            if memory.content in texts_in(scene, call, ask(scene, call)):
                return True
        finally:
            model.passes_for_first = False
    return False


def _write_one(scene: Scene) -> None:
    """For another user, who is then erased: a vector of another width may spoil later reads."""
    if scene.has("users", "forget_user"):
        with suppress(StoreRaised):
            remember(scene, other := scene.user_named("bob"), Fact.drawn(scene.rng).sentence)
            scene.forget_user(other)
