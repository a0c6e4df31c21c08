"""Known drift by product and version, so that only a change in it turns a run red."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from recallcheck.model.errors import InvalidInput
from recallcheck.results.evidence import OF_AN_INDEX, Anomaly, Harm
from recallcheck.results.reading import read_json
from recallcheck.results.run import FORMAT, BaselineDiff, OutcomeChange, TargetResult, write_whole
from recallcheck.results.verdict import Verdict

# The contract's revision. It rises with each release that adds a check, so that an older baseline
# is not held to what it could not have recorded.
CONTRACT = 4
VARYING = "varying"
_RECORDED = ("passed", "drift", "unsupported", VARYING)
# Within a tie, an approximate index may also miss a row, in one run and not in the next.
_OF_RANKING = {*OF_AN_INDEX, "tie_order"}
_NO_VERSION = "unknown"


@dataclass(frozen=True)
class Baseline:
    product: str
    version: str
    checks: dict[str, str]
    harms: dict[str, Harm] = field(default_factory=dict)  # of each drift
    anomalies: dict[str, str] = field(default_factory=dict)
    contract: int = 1
    path: Any = field(default=None, compare=False)  # the Path that it was read from

    def write(self, directory: Path) -> Path:
        slug = re.sub(r"[^a-z0-9.]+", "-", f"{self.product} {self.version}".lower()).strip("-.")
        same_place = self.path is not None and self.path.parent == directory
        path: Path = self.path if same_place else directory / f"{slug}.json"
        head = {"product": self.product, "version": self.version, "contract": self.contract}
        by_check: dict[str, dict[str, Any]] = {
            "checks": self.checks,
            "harms": self.harms,
            "anomalies": self.anomalies,
        }
        rest = {name: dict(sorted(table.items())) for name, table in by_check.items()}
        directory.mkdir(parents=True, exist_ok=True)
        write_whole(path, json.dumps({"format": FORMAT} | head | rest, indent=2) + "\n")
        return path


def read_baselines(directory: Path) -> list[Baseline]:
    found: dict[tuple[str, str], Baseline] = {}
    for path in sorted(directory.glob("*.json")):
        baseline = replace(read_json(path, "a baseline", _baseline), path=path)
        if (other := found.setdefault((baseline.product, baseline.version), baseline)).path != path:
            raise InvalidInput(f"{other.path} and {path} are for the same product and version")
    return list(found.values())


def _baseline(content: dict[str, Any]) -> Baseline:
    read = msgspec.convert(content, Baseline)
    for check_id, verdict in read.checks.items():
        if verdict not in _RECORDED:
            raise ValueError(
                f"it has {verdict!r} for {check_id!r}; a verdict is one of {', '.join(_RECORDED)}"
            )
    return read


def _subject(target: TargetResult) -> tuple[str, str]:
    product, version = str(target.product), target.server_version or _NO_VERSION
    if target.store is not None and target.runtime is not None:
        return f"{target.store['name']} on {product}", version
    return product, version


def _verdicts(target: TargetResult) -> dict[str, str]:
    """Unexcused harm and errors are never recorded: they are red with or without a baseline."""
    outcomes = {
        check.id: "drift" if check.harm and not check.harm.gates else check.outcome
        for check in target.checks
    }
    return {
        check.id: VARYING if check.varying else outcomes[check.id]
        for check in target.checks
        if outcomes[check.id] in _RECORDED
    }


def nearest(target: TargetResult, baselines: Collection[Baseline]) -> Baseline | None:
    """The same version, or else the closest of the same product. No number means the newest."""
    product, version = _subject(target)

    def numbers(text: str) -> list[int]:
        return [*map(int, re.findall(r"\d+", text)), *[0] * 8][:8]

    def distance(baseline: Baseline) -> tuple[bool, list[int], list[int]]:
        own, other = numbers(version), numbers(baseline.version)
        newest_first = [-number for number in other]
        if not any(own):
            return baseline.version != version, newest_first, []
        # Past the first part that differs, the closest is the one on the side that faces us.
        gaps = [b - a for a, b in zip(own, other, strict=True)]
        first = next((place for place, gap in enumerate(gaps) if gap), len(gaps) - 1)
        facing = other if gaps[first] > 0 else newest_first
        return baseline.version != version, [-first, abs(gaps[first]), gaps[first] > 0], facing

    return min((one for one in baselines if one.product == product), key=distance, default=None)


def compare(
    target: TargetResult, baseline: Baseline | None, strict: bool, fail_on: str = "any"
) -> BaselineDiff:
    if baseline is None:
        return BaselineDiff(version=None, exact=False, strict=strict)
    if target.view == "custom":
        fail_on = "any"  # a baseline is how a store's owner holds it to its own conventions
    exact, verdicts = baseline.version == _subject(target)[1], _verdicts(target)
    changes = []
    for check in (check for check in target.checks if check.id in verdicts):
        was, now = baseline.checks.get(check.id), verdicts[check.id]
        seen = {check.anomaly, baseline.anomalies.get(check.id)}
        by_luck = target.view == "native" and seen & OF_AN_INDEX and check.anomaly in _OF_RANKING
        if was == now == "drift" and not by_luck:
            changes += _another_drift(check, baseline, strict, exact, fail_on)
        if was == now or (
            VARYING in (was, now) and now != "drift" and not (strict and now == "unsupported")
        ):
            continue
        # Whether a check can run at all depends on the runtime too, so only strict counts that.
        moved = now == "drift" or (was, now) == ("drift", "passed")
        if was is not None or moved or strict:
            counts = strict or (exact and moved)
            if check.since > baseline.contract and was in (None, "unsupported"):
                counts = False  # the contract changed, and not the store
            if fail_on != "any" and now != "unsupported":
                counts &= check.harm is not None and check.harm.fails(fail_on)
            changes.append(OutcomeChange(check.id, was, now, counts))
    return BaselineDiff(baseline.version, exact, strict, changes)


def compare_new_version(target: TargetResult, other: Baseline | None) -> BaselineDiff:
    """For a version with no baseline. Only harm that the nearest version did not do counts."""
    diff = replace(compare(target, other, strict=True), strict=False, new_version=True)
    for change in diff.changes:
        check = target.find(change.id)
        assert check is not None
        assert other is not None
        was = other.harms.get(change.id) if change.was == "drift" else None
        if change.now != "drift" or check.harm is None or not check.harm.gates:
            change.counts = False
        elif was is not None:
            change.counts = check.harm.rank <= was.rank  # if equal, it is the worse anomaly
    return diff


def _another_drift(
    check: Verdict, baseline: Baseline, strict: bool, exact: bool, fail_on: str
) -> list[OutcomeChange]:
    """An excuse for one fault must not cover a worse one, even of the same harm."""
    was, seen = baseline.harms.get(check.id), baseline.anomalies.get(check.id)
    if was is None or check.harm is None:
        return []
    emptied = check.anomaly == Anomaly.EMPTIED and seen not in (None, Anomaly.EMPTIED)
    worse = check.harm.rank < was.rank or (check.harm is was and emptied)
    if check.harm is was and not worse:
        return []
    counts = (strict or exact) if worse else (strict and fail_on == "any")
    before, now = f"{was} ({seen or 'unknown'})", f"{check.harm} ({check.anomaly})"
    return [OutcomeChange(check.id, "drift", "drift", counts, before, now)]


def updated(target: TargetResult, old: Baseline | None, check_ids: Collection[str]) -> Baseline:
    """This run's verdicts, over the old ones of the same version for checks that it did not run."""
    product, version = _subject(target)
    if old is None or old.version != version:
        old = Baseline(product, version, {}, contract=CONTRACT)
    new = _verdicts(target)
    kept = {one: was for one, was in old.checks.items() if one in check_ids and one not in new}
    drifts = [check for check in target.checks if new.get(check.id) == "drift"]
    return Baseline(
        product,
        version,
        kept | new,
        {one: harm for one, harm in old.harms.items() if one in kept}
        | {check.id: check.harm for check in drifts if check.harm},
        {one: seen for one, seen in old.anomalies.items() if one in kept}
        | {check.id: check.anomaly for check in drifts},
        old.contract if kept else CONTRACT,
        old.path,
    )
