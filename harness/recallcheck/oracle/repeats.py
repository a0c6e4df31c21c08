"""For a store that refuses a text which it already has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from recallcheck.model.values import Memory
from recallcheck.oracle.steps import Step

if TYPE_CHECKING:
    from recallcheck.oracle.scene import Scene


def with_distinct_texts(scene: "Scene", batch: Sequence[Memory]) -> list[Memory]:
    """A text that the store would refuse gives way to a new one with the same vector."""
    shape = scene.target.shape
    if not shape.refuses_equal_texts:
        return list(batch)
    holders = {
        (user, memory.content): one
        for user in {memory.user_id for memory in batch}
        for one, memory in scene.reference.memories(user).items()
    }
    distinct = []
    for memory in batch:
        text = memory.content
        while (holder := holders.get((memory.user_id, text))) is not None:
            if holder == memory.memory_id and not shape.refuses_unchanged_texts:
                break
            text = scene.text(scene.embedder.embed(memory.content), memory.content)
        holders[memory.user_id, text] = memory.memory_id
        distinct.append(replace(memory, content=text))
    return distinct


def repeats_anothers_text(scene: "Scene", call: Step) -> bool:
    """Whether the call gives a user a text for which this store was seen to turn users away."""
    if not scene.target.shape.refuses_others_texts:
        return False
    given = [(memory.user_id, memory.content) for memory in call.memories]
    if call.action == "update" and call.given.get("content"):
        given.append((call.given["user"], call.given["content"]))
    reference, owners = scene.reference, dict[str, str]()
    for user in reference.users():
        owners |= {memory.content: user for memory in reference.memories(user).values()}
    return any(owners.setdefault(text, user) != user for user, text in given)
