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
from recallcheck.oracle.doubts import ask, expect_kept, question, read_by, texts_in
from recallcheck.oracle.recall import remember
from recallcheck.oracle.scene import Scene, expectation_with_writes
from recallcheck.oracle.steps import StoreRaised, Violation
from recallcheck.oracle.timeline import walks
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
    scene.need("other_model")
    user, model = user or scene.user, OtherModel(dim, dim / DIM)
    live, seen = list(scene.reference.memories(user).values()), list[Violation]()
    is_refused = True
    with _configured(scene, model), suppress(UnusableStore, StoreRaised):
        _under(scene, model, live, seen)
        is_refused = False
    found = min(seen, key=lambda one: one.anomaly.rank, default=None)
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


def _under(scene: Scene, model: OtherModel, live: list[Memory], seen: list[Violation]) -> None:
    before, own = _sent(scene), canaries_in(" ".join(memory.content for memory in live))
    scene.store = scene.second_handle()

    def not_embedded_again() -> list[str]:
        after = _sent(scene)
        return [one for one in own if model.is_used and after.count(one) == before.count(one)]

    with _unsettled(scene):
        try:
            hidden = _lasting(scene, lambda: [m for m in live if not _is_found(scene, model, m)])
            if hidden:
                count = f"{len(hidden)} of {len(live)}"
                detail = f"with the model {model.name}, {count} memories are not found"
                found = scene.violation(Anomaly.MISSING, detail, brief(hidden[0].content), "none")
                seen.append(found.with_evidence(cause="model_hides"))
        finally:  # a store may look at the width only when it writes
            call = scene.last_call
            seen += _write_one(scene, model)
            scene.last_call = call
    if not seen and _lasting(scene, not_embedded_again):
        detail = f"with the model {model.name}, it answers from vectors that it did not make again"
        seen.append(scene.violation(Anomaly.MIXED_MODELS, detail, "an error, or new vectors"))


def _lasting(scene: Scene, find: Callable[[], _T]) -> _T:
    """What is still found when the store has had its time for work in the background."""
    deadline = time.monotonic() + scene.traits.settle
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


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


def _write_one(scene: Scene, model: OtherModel) -> list[Violation]:
    """For another user, who is then erased: a vector of another width may spoil later reads."""
    if not scene.has("users", "forget_user"):
        return []
    other, text, seen = scene.user_named("bob"), Fact.drawn(scene.rng).sentence, list[Violation]()
    call = question(scene, other, scene.memory(content=text))
    for by in walks(scene)[:1]:  # which needs no vector, and so may answer where a search refuses
        call = read_by(scene, by, text, other)
    with suppress(StoreRaised):
        remember(scene, other, text)
        with suppress(StoreRaised):
            if _lasting(scene, lambda: text not in texts_in(scene, call, ask(scene, call))):
                detail = f"with the model {model.name}, a write returns and is not kept"
                found = scene.violation(Anomaly.MISSING, detail, brief(text), "none")
                seen.append(found.with_evidence(cause="model_drops"))
        scene.forget_user(other)
    return seen
