"""A whole comparison: start the sides, replay on each in turn, and sum up their answers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from recallcheck.compare.export import Export
from recallcheck.compare.reference import Rankings
from recallcheck.compare.replay import Answer, Replay, Replayer, blamed_on
from recallcheck.compare.result import (
    EXACT,
    ChangedHit,
    CompareResult,
    Counts,
    Equivalent,
    Index,
    QueryResult,
    SideResult,
)
from recallcheck.compare.sides import EngineSide, Playback, Side
from recallcheck.compare.specs import EngineSpec, Spec
from recallcheck.compare.store_target import StoreTarget
from recallcheck.compare.vectors import Progress
from recallcheck.compare.verdict import Difference, Gate, count, decide, differences, worst_users
from recallcheck.driver.interface import SCORE_UNITS
from recallcheck.driver.units import (
    Lengths,
    across_metrics,
    check_range,
    common_lengths,
    in_unit,
    score_of,
)
from recallcheck.model.errors import InvalidInput
from recallcheck.runtime.signals import whole_cleanup


class Options(NamedTuple):
    top_k: int
    min_score: float | None
    gate: Gate
    show_text: bool


class SideRun(NamedTuple):
    target: Side
    floor: float | None  # its threshold, as the protocol's score
    replay: Replay


def summarize(
    rankings: Rankings,
    runs: Sequence[SideRun],
    again: Replay,
    exact: Sequence[Answer],
    lengths: Lengths | None,
    options: Options,
) -> CompareResult:
    export, alone = rankings.export, len(runs) == 1
    before, after = (exact, runs) if alone else (runs[0].replay.answers, runs[1:])
    changes = {
        run.target.name: [
            [_change(run.target.name, d, old, new, options) for d in differences(old, new)]
            for old, new in zip(before, run.replay.answers, strict=True)
        ]
        for run in after
    }
    results = [
        QueryResult(
            id=query.id,
            line=query.place.line,
            user_id=query.user,
            expected=[hit.id for hit in exact[number].found],
            engines={
                r.target.name: [hit.id for hit in r.replay.answers[number].found] for r in runs
            },
            changes=[change for by_query in changes.values() for change in by_query[number]],
            text=query.text if options.show_text else None,
            where=query.where if options.show_text else None,
        )
        for number, query in enumerate(export.queries)
    ]
    anchor = next((run for run in runs if run.floor is not None), None)
    targets = [
        _describe(
            run,
            _equivalent(anchor, run.target, rankings, lengths),
            count(changes[run.target.name]) if run.target.name in changes else None,
        )
        for run in runs
    ]
    faithful = alone or not runs[0].target.altered
    altering = [run.target.name for run in after if faithful and run.target.altered]
    verdict, reason = decide(options.gate, results, before, targets[-len(after) :], altering)
    return CompareResult(
        verdict=verdict,
        reason=reason,
        memories=len(export.memories),
        queries=len(export.queries),
        top_k=options.top_k,
        min_score=options.min_score,
        fail_on=options.gate.fail_on,
        max_changed=options.gate.max_changed,
        before=EXACT if alone else runs[0].target.name,
        counts=count(result.changes for result in results),
        rebuild=count(map(differences, runs[0].replay.answers, again.answers)),
        warnings=list(_warnings(runs, before)),
        notes=[*export.notes, *_notes(runs, rankings)],
        targets=targets,
        users=worst_users(results),
        results=results,
    )


def _change(name: str, found: Difference, old: Answer, new: Answer, options: Options) -> ChangedHit:
    kind, hit, cause = found
    ranks = [side.found.index(hit) + 1 if hit in side.found else None for side in (old, new)]
    scores = [None if hit.row is None else side.exact.score(hit.row) for side in (old, new)]
    text = None
    if options.show_text and hit.row is not None:
        text = old.exact.export.memories[hit.row].content
    return ChangedHit(
        name, kind, hit.id, hit.user, cause, ranks[0], ranks[1], scores[0], scores[1], text
    )


def _describe(run: SideRun, equivalent: Equivalent | None, counts: Counts | None) -> SideResult:
    target, server, answers = run.target, run.target.server, run.replay.answers
    expected = sum(len(answer.exact.expected) for answer in answers)
    missed = sum(len(answer.misses) for answer in answers)
    threshold = target.threshold
    if threshold is None and run.floor is not None:
        threshold = _tidy(in_unit(run.floor, target.unit))
    return SideResult(
        name=target.name,
        product=f"{target.product} on {server.product}"
        if target.is_store and server
        else target.product,
        version=server.version if server else None,
        runtime=server.runtime if server else None,
        image=server.image if server else None,
        reimplementation=target.reimplementation,
        metric=target.metric,
        unit=target.unit.value,
        settings=dict(target.settings),
        threshold=threshold,
        equivalent=equivalent,
        index=Index(*run.replay.index),
        recall=1 - missed / expected if expected else None,
        leaks=sum(map(_leaks, answers)),
        counts=counts,
    )


def _leaks(answer: Answer) -> bool:
    user = answer.exact.export.queries[answer.exact.number].user
    return any(hit.row is None or hit.user != user for hit in answer.found)


def _tidy(value: float) -> float:
    return float(f"{value:.12g}") + 0.0  # 1 - 0.9 is 0.1, and no zero is negative


def _equivalent(
    anchor: SideRun | None, target: Side, rankings: Rankings, lengths: Lengths | None
) -> Equivalent | None:
    if anchor is None or anchor.floor is None:
        return None
    score = across_metrics(anchor.floor, anchor.target.metric, target.metric, lengths)
    if score is not None:
        return Equivalent(_tidy(in_unit(score, target.unit)), exact=True)
    kept = sum(len(answer.exact.expected) for answer in anchor.replay.answers)
    scores = sorted((s for top in rankings.under(target.metric) for _, s in top), reverse=True)
    if not 0 < kept < len(scores):  # it keeps all or nothing, as would any number past the end
        return None
    between = (scores[kept - 1] + scores[kept]) / 2
    return Equivalent(_tidy(in_unit(between, target.unit)), exact=False)


def _warnings(runs: Sequence[SideRun], before: Sequence[Answer]) -> Iterator[str]:
    """What a reader must know before trusting the verdict."""
    for target, _, replay in runs:
        if target.reimplementation and target.server is not None:
            yield (
                f"{target.name} ran on {target.server.product}, a reimplementation and not the "
                "server. The verdict says nothing of the server."
            )
        yield from target.notes
        if number := len(target.altered):
            yield (
                f"{target.name} returned another text than it was given for {number:,} "
                f"{'memory' if number == 1 else 'memories'}, such as {min(target.altered)[1]}."
            )
        if replay.ranks_by is not None:
            yield f"{target.name} declares {target.metric}, but ranks as {replay.ranks_by} does."
    if 2 * (empty := sum(not answer.found for answer in before)) > len(before):
        yield f"{empty:,} of {len(before):,} queries recalled nothing before, so had none to lose."


def _notes(runs: Sequence[SideRun], rankings: Rankings) -> Iterator[str]:
    queries = rankings.export.queries
    if idle := [q for q, rows in zip(queries, rankings.eligible, strict=True) if not rows]:
        yield (
            f"No memory has the user and the filter of {len(idle):,} of {len(queries):,} queries, "
            f"first at {idle[0].place}."
        )
    for target, floor, _ in runs:
        if floor is not None and not target.has_threshold:
            yield f"{target.name} takes no threshold, so its hits were cut by its own scores."


def compare(
    export: Export, specs: Sequence[Spec], options: Options, progress: Progress
) -> CompareResult:
    """Raises InvalidInput for a wrong setting, and CouldNotRun if a target fails."""
    embedder, rankings = Playback(export), Rankings(export, options.top_k)
    replayer = Replayer(rankings, embedder, progress)
    lengths = common_lengths(export.vectors, export.query_vectors)

    def replay(target: Side, floor: float | None, label: str) -> Replay:
        address = target.server.address if target.server else None
        with blamed_on(target.name, address, None if options.show_text else embedder):
            return replayer.replay(target, floor, label)

    # All start before any is loaded, so that a wrong setting in the last costs no wait.
    with whole_cleanup() as stack:
        starting = progress(specs, "Starting the targets", len(specs))
        targets = [_start(spec, export, embedder, stack) for spec in starting]
        floors = [_floor(target, targets, options.min_score, lengths) for target in targets]
        runs = [
            SideRun(target, floor, replay(target, floor, target.name))
            for target, floor in zip(targets, floors, strict=True)
        ]
        again = replay(targets[0], floors[0], f"{targets[0].name} again")
    exact = replayer.exact(targets[0].metric, floors[0])
    return summarize(rankings, runs, again, exact, lengths, options)


def _start(spec: Spec, export: Export, embedder: Playback, stack: ExitStack) -> Side:
    if isinstance(spec, EngineSpec):
        with blamed_on(spec.name, None, None, passing=(InvalidInput,)):
            return EngineSide(spec, export, stack)
    with blamed_on(spec.name, None, None):
        return StoreTarget(spec, export, embedder, stack)


def _floor(
    target: Side, targets: Sequence[Side], min_score: float | None, lengths: Lengths | None
) -> float | None:
    """The target's threshold as the protocol's score: its own, or else `--min-score`."""
    if target.threshold is not None:
        return score_of(target.threshold, target.unit)
    if min_score is None:
        return None
    metric = "cosine" if any(other.metric == "cosine" for other in targets) else targets[0].metric
    check_range(min_score, SCORE_UNITS[metric], f"under {metric}, --min-score")
    if (floor := across_metrics(min_score, metric, target.metric, lengths)) is None:
        raise InvalidInput(
            f"--min-score is a score under {metric}, and has no equal under {target.metric} since "
            f"the vectors differ in length; give {target.name} a threshold= of its own"
        )
    return floor
