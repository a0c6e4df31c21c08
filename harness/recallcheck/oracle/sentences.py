"""Memories whose ranking needs no planted vector."""

from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from recallcheck.model.values import Memory
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.vectors import axes, spread

# No two share a word or a subject, so neither a lexical nor a neural model confuses them.
SENTENCES = (
    "My cat sleeps on warm laundry",
    "Quarterly taxes are due next April",
    "Jupiter has dozens of icy moons",
    "Sourdough bread needs a long slow rise",
    "The goalkeeper saved two penalties",
    "Her violin concerto premiered in Vienna last winter",
    "Penicillin gives him an itchy rash",
    "Our database server keeps crashing overnight",
    "Roman legions built straight roads across Gaul",
    "Replace worn brake pads before driving",
    "Tulips bloom when frost ends",
    "She speaks fluent Japanese and some Korean",
    "Volcanic ash grounded every flight",
    "Parliament passed new housing laws after heated debate",
    "Chess openings reward patient study",
    "Blue wool sweaters shrink easily",
)

# In three scripts. No Unicode normal form that composes would change them.
NOT_ASCII = (
    "\u6211\u559c\u6b22\u559d\u7eff\u8336",
    "\u043f\u043e\u0435\u0437\u0434 \u0443\u0448\u0435\u043b \u0440\u0430\u043d\u043e",
    "\u03b7 \u03b8\u03ac\u03bb\u03b1\u03c3\u03c3\u03b1",
)


def _aside(place: int) -> NDArray[np.float64]:
    """A unit vector at a cosine of 0.1 to each of the others."""
    return axes(0.1**0.5, *[0] * place, 0.9**0.5)


def unrelated(scene: Scene, count: int, apart: bool = False) -> tuple[list[Memory], str]:
    """Unwritten memories, and a query that has more words of some than of others.

    A store that takes our embedder gets vectors to match: all apart, and none scoring below 0.
    With `apart` they have next to nothing in common, and no bearing on the query.
    """
    texts = scene.rng.sample(SENTENCES, count)
    ids, memories, words = scene.shuffled(scene.new_ids(count)), list[Memory](), list[str]()
    # Seconds apart, so that a store which favours the recent has nothing to go by.
    start = scene.moment()
    times = scene.shuffled(start - timedelta(seconds=gap) for gap in range(count))
    for place, (text, cosine) in enumerate(zip(texts, spread(count, 0.9, 0.4), strict=True)):
        scene.embedder.plant(text, _aside(place) if apart else scene.at(cosine))
        memories.append(scene.memory(content=text, memory_id=ids[place], created_at=times[place]))
        words += sorted(text.split(), key=len, reverse=True)[: max(1, 4 - place // 2)]
    scene.embedder.plant(query := " ".join(words), scene.direction)
    return memories, query
