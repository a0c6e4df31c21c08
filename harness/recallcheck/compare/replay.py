"""Loads the export into a side, replays the queries, and asks why an expected hit is missing.

A side's failure is worded without the secrets or the memories that its error may quote.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from recallcheck.compare.export import Export
from recallcheck.compare.reference import ExactAnswer, Rankings
from recallcheck.compare.result import Cause
from recallcheck.compare.sides import Build, Key, Playback, Request, Side
from recallcheck.compare.vectors import Progress
from recallcheck.driver.address import Address, redact
from recallcheck.driver.interface import IndexUse
from recallcheck.hosting.calls import Hung
from recallcheck.hosting.host import UnusableStore
from recallcheck.hosting.secrets import bounded
from recallcheck.model.errors import EngineRefused, EngineUnavailable, InvalidInput, Unsupported
from recallcheck.model.protocol import METRICS
from recallcheck.runtime.scratch import NotDisposable

_QUOTE = 12  # characters in a row that count as a quotation
_WHOLE = 4  # or as many as this, if they are a whole text
_LONGEST = 2000
_WORD = re.compile(r"\w{4,}")


class CouldNotRun(Exception):
    """A target failed, so there is no verdict."""


@contextmanager
def blamed_on(
    name: str,
    address: Address | None,
    private: Playback | None,
    passing: tuple[type[Exception], ...] = (),
) -> Iterator[None]:
    """The texts of the export that `private` plays back are kept out of the message."""
    try:
        yield
    except passing:
        raise
    except NotDisposable as error:  # a wrong call, and no failure of the target's
        raise NotDisposable(f"{name}: {error}") from None
    except (Exception, SystemExit, Hung) as error:
        ours = isinstance(
            error, UnusableStore | EngineUnavailable | EngineRefused | Unsupported | InvalidInput
        )
        reason = str(error) if ours else f"{type(error).__name__}: {error}"
        reason = (address.scrub(reason) if address else redact(reason))[:_LONGEST]
        if private is not None:
            reason = _without(private, reason)
        raise CouldNotRun(f"{name} could not run: {reason}") from None


def _without(private: Playback, message: str) -> str:
    """Any memory may be quoted, but ordinary words would match one of so many by chance."""
    quoted = _quoted(private.texts, message, _QUOTE, _WHOLE)
    quoted |= _quoted(_all_texts(private.export), message, 2 * _QUOTE, 2 * _WHOLE)
    # A parser names one word, which may be the one that matters.
    words = set(_WORD.findall(" ".join(private.texts).casefold()))
    quoted |= {word for word in _WORD.findall(message) if word.casefold() in words}
    hidden = [False] * len(message)
    for piece in quoted:
        start = -1
        while (start := message.find(piece, start + 1)) >= 0:
            hidden[start : start + len(piece)] = [True] * len(piece)
    runs = groupby(zip(hidden, message, strict=True), key=lambda pair: pair[0])
    return "".join("[text]" if hide else "".join(c for _, c in run) for hide, run in runs)


def _quoted(texts: Iterable[str], message: str, width: int, shortest: int) -> set[str]:
    """Each stretch of `width` characters that the message shares, and shorter texts whole."""
    windows, found = set(_windows(message, width)), set()
    for text in texts:
        for form in {text, repr(text)[1:-1], json.dumps(text)[1:-1]}:
            if len(form) >= width:
                found |= windows.intersection(_windows(form, width))
            elif len(form) >= shortest and form in message:
                found.add(form)
    return found


def _windows(text: str, width: int) -> Iterator[str]:
    return (text[start : start + width] for start in range(len(text) - width + 1))


def _all_texts(export: Export) -> set[str]:
    values = [[memory.content, memory.metadata] for memory in export.memories]
    return set(_strings([values, [[query.text, query.narrowing] for query in export.queries]]))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


_MOSTLY = 0.9


class Found(NamedTuple):
    row: int | None  # None for a memory that is not in the export
    user: str
    id: str
    repeat: int = 0  # how often the same answer had it already


@dataclass
class Answer:
    exact: ExactAnswer
    found: list[Found]
    misses: dict[int, Cause] = field(default_factory=dict)  # expected rows, best first
    other_metric: bool = False  # its store ranks by another metric than it declares

    @property
    def rows(self) -> list[int | None]:
        return [hit.row for hit in self.found]


@dataclass(frozen=True)
class Replay:
    answers: list[Answer]
    index: IndexUse
    ranks_by: str | None = None  # the metric that a store's answers follow, if not its own


class Replayer:
    def __init__(self, rankings: Rankings, embedder: Playback, progress: Progress) -> None:
        self._rankings, self._embedder, self._progress = rankings, embedder, progress
        self._export = export = rankings.export
        self._rows: Mapping[Key, int] = {
            (memory.user_id, memory.memory_id): row for row, memory in enumerate(export.memories)
        }

    def exact(self, metric: str, min_score: float | None) -> list[Answer]:
        memories = self._export.memories
        return [
            Answer(
                own, [Found(r, memories[r].user_id, memories[r].memory_id) for r in own.expected]
            )
            for own in self._rankings.exact_answers(metric, min_score)
        ]

    def replay(self, target: Side, min_score: float | None, label: str) -> Replay:
        export, top_k = self._export, self._rankings.top_k
        exact_answers = self._rankings.exact_answers(target.metric, min_score)
        requests = [
            Request(query.user, query.text, vector, top_k, min_score, query.narrowing)
            for query, vector in zip(export.queries, export.query_vectors, strict=True)
        ]
        self._embedder.cue([], export.vectors[:0])
        with target.build(self._embedder) as build:
            self._load(build, label)
            index = build.settle(requests, len(export.memories))
            answers = []
            for own in self._progress(exact_answers, f"Asking {label}", len(requests)):
                try:
                    answers.append(Answer(own, self._search(build, requests[own.number])))
                except Unsupported as error:
                    raise Unsupported(f"{export.queries[own.number].place}: {error}") from None
            flawed = [(a, missed) for a in answers if (missed := a.exact.missed(a.rows))]
            other = self._other_metric(answers) if target.is_store else None
            for answer in answers:
                answer.other_metric = other is not None
            for answer, missed in self._progress(flawed, f"Finding causes in {label}", len(flawed)):
                if other is not None:
                    answer.misses = dict.fromkeys(missed, Cause.METRIC)
                else:
                    answer.misses = self._causes(
                        build, requests[answer.exact.number], answer, missed
                    )
        return Replay(answers, index, other)

    def _load(self, build: Build, label: str) -> None:
        memories = self._export.memories
        batches = self._embedder.batches(build.embeds_whole_batches)
        loaded = 0
        for row in self._progress(range(len(memories)), f"Loading {label}", len(memories)):
            if row == loaded:
                loaded = next(batches).stop
                build.insert(memories[row:loaded])

    def _search(self, build: Build, request: Request) -> list[Found]:
        self._embedder.cue([request.text], request.vector[None])
        counts: Counter[Key] = Counter()
        found = []
        for key in build.search(request):
            row = self._rows.get(key)
            user, memory_id = key if row is not None else map(bounded, key)
            found.append(Found(row, user, memory_id, counts[key]))
            counts[key] += 1
        return found

    def _other_metric(self, answers: Sequence[Answer]) -> str | None:
        """A store may say cosine and rank by something else."""
        flawed = [answer for answer in answers if not _is_head(answer.rows, answer.exact)]
        for metric in METRICS if flawed else ():
            if metric != flawed[0].exact.metric:
                others = self._rankings.exact_answers(metric, None)
                fitting = sum(_follows(a.rows, others[a.exact.number]) for a in flawed)
                if fitting >= _MOSTLY * len(flawed):
                    return metric
        return None

    def _causes(
        self, build: Build, request: Request, answer: Answer, missed: Sequence[int]
    ) -> dict[int, Cause]:
        """Ask again with one thing changed, and see whether the memory comes back."""
        own, export = answer.exact, self._export
        loose = request._replace(min_score=None)

        def rows_of(changed: Request) -> list[int | None]:
            return [hit.row for hit in self._search(build, changed)]

        uncut = answer.rows if request.min_score is None else rows_of(loose)
        missed_uncut = replace(own, min_score=None).missed(uncut)
        # An index that filters what it has found gives the head of the right list, and stops.
        starved = (
            len(uncut) < len(own.top)
            and self._rankings.eligible[own.number] < len(export.memories)
            and _is_head(uncut, own)
        )

        def cause(row: int) -> Cause:
            if request.min_score is not None and row not in missed_uncut:
                return Cause.EDGE if own.at_edge(row) else Cause.SCALE
            if not all(map(own.admits, uncut)):
                return Cause.FILTER
            if starved or request.narrowing:
                itself = loose._replace(
                    text=export.memories[row].content, vector=export.vectors[row]
                )
                if row in rows_of(itself):
                    return Cause.FILTER if starved else Cause.INDEX
                if request.narrowing and row in rows_of(itself._replace(narrowing={})):
                    return Cause.FILTER
            return Cause.INDEX

        return {row: cause(row) for row in missed}


def _is_head(rows: Sequence[int | None], exact: ExactAnswer) -> bool:
    """Whether the rows are the first of the exact ranking, ties aside."""
    return len(rows) <= len(exact.top) and all(
        row is not None and exact.admits(row) and exact.tied(row, right)
        for row, (right, _) in zip(rows, exact.top, strict=False)
    )


def _follows(rows: Sequence[int | None], exact: ExactAnswer) -> bool:
    """Stricter than `_is_head`: a metric under which the rows merely come close is no evidence."""
    scores = [None if row is None else exact.score(row) for row in rows]
    return _is_head(rows, exact) and scores == [score for _, score in exact.top[: len(rows)]]
