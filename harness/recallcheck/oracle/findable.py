"""Whatever a store has accepted is found by its own text."""

import math

from recallcheck.model.protocol import Vector
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import PLAIN_TEXT, PLAIN_WORD
from recallcheck.oracle.comparisons import assert_all_there
from recallcheck.oracle.contents import expect_contents, listing_judges, may_refuse
from recallcheck.oracle.ranking import expect_first
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import expect_own_hits, expect_search, hit_ids
from recallcheck.oracle.steps import Moot, StoreRaised, Violation
from recallcheck.results.evidence import Anomaly, show_id, show_ids

__tracebackhide__ = True

_OPENING = 200  # characters of a long text, which any store takes as a query
_START = 30  # characters, by which a long text's first chunk is known


def long_text(scene: Scene, characters: int) -> str:
    """Made-up words, which can be split anywhere and share nothing with another text."""
    words = ("".join(scene.rng.choices("bdfgklmnprstaeiou", k=7)) for _ in range(characters // 8))
    return " ".join(words)


def plant_rival(scene: Scene, rival: Memory, vector: Vector) -> None:
    """Near this vector, so that nothing comes before it by luck."""
    near = 0.9 * vector + 0.3 * scene.embedder.embed(rival.content)
    scene.embedder.plant(rival.content, near / math.hypot(*near))


def is_accepted(scene: Scene, batch: list[Memory]) -> bool:
    """Write it in this order, unless the store refuses it."""
    with may_refuse(scene):
        scene.write(batch, "given")
        return True
    return False


def expect_kept_and_found(scene: Scene, user: str) -> None:
    """A store's own model may find nothing for a text with no word, so a listing must show it."""
    if scene.has("ranking"):
        expect_contents(scene, user)
    else:
        for judge in listing_judges(scene):
            judge(scene, user)
    expect_findable(scene, user)


@expectation
def expect_findable(scene: Scene, user: str) -> None:
    """Each of the user's memories comes first for its own text, as far as `min_recall` promises."""
    texts = dict.fromkeys(memory.content for memory in scene.reference.memories(user).values())
    owed = [text for text in texts if _can_be_asked_for(scene, text)]
    excused = math.floor((1 - scene.traits.min_recall) * len(owed) + 1e-9)
    for text in owed:
        try:
            (_expect_long_first if len(text) > _OPENING else expect_first)(scene, text, user)
        except Violation as broken:
            if broken.anomaly is not Anomaly.MISSED or not excused:
                raise
            excused -= 1


def _can_be_asked_for(scene: Scene, text: str) -> bool:
    """Many stores give nothing for a blank query, and a keyword index holds no lone letter."""
    return bool(text.strip() if scene.has("vectors") else PLAIN_WORD.search(text))


def _expect_long_first(scene: Scene, text: str, user: str) -> None:
    """For all of it, its opening, or the first chunk that the store had embedded.

    Our embedder sees no likeness between a text and its parts, and a store may limit a query.
    """
    own = [one for one, memory in scene.reference.memories(user).items() if memory.content == text]
    embedded = list(scene.embedder.vectors)
    chunks = [one for one in embedded if text[:_START] in one and one != text]
    if (opening := text[:_OPENING]) not in embedded:
        scene.embedder.plant(opening, scene.embedder.embed(text))
    got = list[str]()
    for query in dict.fromkeys([text, *chunks, opening]):
        try:
            got = hit_ids(expect_own_hits(scene, query, user, top_k=3))
        except StoreRaised:
            if scene.exact or PLAIN_TEXT.fullmatch(query):
                raise
            continue
        if got and got[0] in own:
            return
    assert_all_there(scene, user, own, got, Anomaly.MISSED)
    detail = f"{show_id(own[0])} does not come first for its own text"
    raise scene.violation(
        Anomaly.MISRANKED, detail, f"{show_ids(own)} first", show_ids(got), ids=own
    )


@expectation
def expect_no_stale_chunk(scene: Scene, query: str) -> None:
    """The query is the end of a long text that has been replaced."""
    if any(len(m.content) > _OPENING for m in scene.reference.memories(scene.user).values()):
        raise Moot("a long text is still there, and may rank by any of its chunks")
    (expect_search if scene.has("ranking") else expect_own_hits)(scene, query, top_k=1)


def alone_in_the_index(scene: Scene) -> None:
    """An engine chooses how to search by its whole collection's size and share of dead rows."""
    if scene.target.view == "native" and scene._among_others:
        scene._among_others = False
        scene.start_over()
