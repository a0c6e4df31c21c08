"""A calibration as the plain data of `calibration.json`, from which it is also shown."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from recallcheck.calibration.probe_set import EmbeddedSet
from recallcheck.calibration.stability import flips
from recallcheck.calibration.threshold import Scored, Share, judge, score_probes, shares
from recallcheck.driver.engine import Engine
from recallcheck.driver.units import Lengths, across_metrics, in_unit
from recallcheck.runtime.registry import engine_names, find_engine


@dataclass(frozen=True)
class Setting:
    engine: str
    metric: str  # cosine, dot or l2
    quantity: str  # in the engine's words
    keep: str  # the comparison that a hit must pass
    value: float


def known_engines() -> list[Engine]:
    """Less any that shares its thresholds with one before it, whose rows it would only repeat."""
    by_cutoffs: dict[int, Engine] = {}
    for engine in map(find_engine, engine_names()):
        by_cutoffs.setdefault(id(engine.cutoffs), engine)
    return list(by_cutoffs.values())


def in_engine_units(engines: Iterable[Engine], cosine: float, unit_vectors: bool) -> list[Setting]:
    """Only between unit vectors does a cosine fix the inner product and the distance."""
    lengths = Lengths(1.0, 1.0) if unit_vectors else None
    return [
        Setting(engine.name, metric, cutoff.quantity, cutoff.keep, in_unit(score, cutoff.unit))
        for engine in engines
        for metric, cutoff in engine.cutoffs.items()
        if (score := across_metrics(cosine, "cosine", metric, lengths)) is not None
    ]


FORMAT = 1

Json = dict[str, Any]


def record_of(
    embedded: EmbeddedSet,
    model: str,
    source: str,
    top_k: int,
    max_false_recall: float | None,
    noise: float,
) -> Json:
    scored = score_probes(embedded, top_k)
    found = judge(scored, max_false_recall)
    wanted = [each for each in scored if each.probe.memory is not None]
    return {
        "format": FORMAT,
        "model": model,
        "probe_set": source,
        "labels": embedded.set.labels,
        "memories": len(embedded.memories),
        "top_k": top_k,
        "max_false_recall": max_false_recall,
        "separable": found.separable,
        "lowest_wanted": min(each.score for each in wanted),
        "highest_unwanted": max(each.score for each in scored if each.probe.memory is None),
        "outranked": sum(not each.reachable for each in wanted),
        "threshold": found.threshold,
        "margin": found.margin,
        **_at(found.threshold, scored, embedded.has_unit_vectors),
        "curve": [
            {"threshold": step / 100, "recall": right.rate, "false_recall": wrong.rate}
            for step in range(-100, 101)
            for right, wrong in [shares(scored, step / 100)]
        ],
        "noise": noise,
        "unstable": flips(embedded, found.threshold, top_k, noise),
        "probes": [
            asdict(each.probe)
            | {
                "score": each.score,
                "in_top_k": each.reachable,
                "nearest": each.nearest,
                "held_out": each.held_out,
                "right": None if found.threshold is None else each.is_right(found.threshold),
            }
            for each in scored
        ],
    }


def _at(threshold: float | None, scored: Sequence[Scored], unit_vectors: bool) -> Json:
    if threshold is None:
        return {"choosing": None, "held_out": None, "kinds": {}, "engines": []}
    kinds: dict[str, list[bool]] = {}
    for each in scored:
        kinds.setdefault(each.probe.kind, []).append(each.is_right(threshold))
    return {
        "choosing": _rates([each for each in scored if not each.held_out], threshold),
        "held_out": _rates([each for each in scored if each.held_out], threshold),
        "kinds": {kind: _share(Share(sum(right), len(right))) for kind, right in kinds.items()},
        "engines": list(map(asdict, in_engine_units(known_engines(), threshold, unit_vectors))),
    }


def _rates(scored: Sequence[Scored], threshold: float) -> Json:
    right, wrong = shares(scored, threshold)
    return {"recall": _share(right), "false_recall": _share(wrong)}


def _share(share: Share) -> Json:
    return asdict(share) | {"rate": share.rate, "interval": list(share.interval)}
