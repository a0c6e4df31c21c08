"""What every report leads with: the verdict, then one entry for each cause, in the same words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from recallcheck.contract.checks import all_checks
from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.results.findings import Finding, place_of
from recallcheck.results.run import BROKEN, Results, TargetResult, was_not_reached
from recallcheck.results.verdict import JUDGED, Verdict, severity

Row = tuple[str, str]

# `tolerated` is a failed check that does not fail its run, since `--fail-on` asks for worse.
WORDS = {
    "failed": "failed",
    "error": "error",
    "tolerated": "tolerated",
    "drift": "drift",
    "passed": "ok",
    "unsupported": "n/a",
    "absent": "not run",
}
_GROUPS = (
    *(
        "isolation",
        "recall",
        "erasure",
        "durability",
        "outages",
        "models",
        "writes",
        "concurrency",
        "races",
        "visibility",
        "versions",
        "expiry",
    ),
    *("filters", "paging", "index", "ranking", "scores", "threshold", "ties", "input", "known"),
)
# Every user of an engine meets these two, so only a leak or a loss comes before them.
_FIRST_DRIFTS = {Anomaly.TIE_ORDER.value: "ties", Anomaly.STRICT_THRESHOLD.value: "threshold"}
_GRAVE = {Harm.LEAK: "leaks", Harm.LOSS: "loses"}
# What a reader of a smoke run would miss most, by the group that has it.
_KINDS_OF_CHECK = {
    "sequences": "long sequences",
    "outages": "most outages",
    "races": "most races",
    "erasure": "most erasure",
    "models": "a model of the same width",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def state(check: Verdict, fail_on: str) -> str:
    if was_not_reached(check):
        return "absent"
    return "tolerated" if check.outcome == "failed" and not check.fails(fail_on) else check.outcome


def tally(states: Iterable[str]) -> dict[str, int]:
    """Worst first."""
    counts = Counter(states)
    return {name: counts[name] for name in WORDS if counts[name]}


def states_of(results: Results, target: TargetResult, group: str | None = None) -> list[str]:
    fail_on = results.fail_on_of(target)
    checks = target.checks if group is None else target.of_group(group)
    return [state(check, fail_on) for check in checks]


def name_of(results: Results, target: TargetResult) -> str:
    """As short as tells it from the other targets."""

    def own(one: TargetResult) -> list[str | None]:
        name = str(one.store["name"]) if one.store else one.product or one.engine
        return [
            name,
            one.product,
            one.server_version,
            one.upgraded_from and f"from {one.upgraded_from}",
            one.runtime,
        ]

    facts = [*own(target), results.distinction(target)]
    twins = [own(t) for t in results.targets if t.view == target.view]
    words = []
    for place, fact in enumerate(facts):
        same = [twin for twin in twins if twin[place : place + 1] == [fact]]
        if place == 0 or len(twins) > max(1, len(same)):
            words.append(fact)
        twins = same
    return " ".join(filter(None, [*words, "(normalized)" * (target.view == "normalized")]))


@dataclass
class Sighting:
    target: TargetResult
    name: str
    finding: Finding


@dataclass
class Cause:
    """One finding, on every target that has it."""

    state: str  # failed, tolerated, drift (an engine's own) or known (excused by the store)
    sightings: list[Sighting]
    names_targets: bool

    @property
    def target(self) -> TargetResult:
        return self.sightings[0].target

    @property
    def example(self) -> Verdict:
        return self.sightings[0].finding.example

    @property
    def harm(self) -> Harm:
        return self.sightings[0].finding.harm

    @property
    def kind(self) -> str:
        """What the verdict counts it as: a harm, a risk or a convention."""
        return "harm" if self.harm.gates else str(self.harm)

    @property
    def check_ids(self) -> list[str]:
        checks = (check for one in self.sightings for check in one.finding.checks)
        return list(dict.fromkeys(check.id for check in checks))

    @property
    def title(self) -> str:
        title = min((one.finding.words.title for one in self.sightings), key=len)
        if self.example.anomaly:
            return title
        if len(self.check_ids) > 1:
            return f"Rules of the group {self.example.group} are broken"
        return f"Broken rule: {title}"

    @property
    def label(self) -> str:
        return f"known {self.harm}" if self.state == "known" else str(self.harm)

    @property
    def extent(self) -> str:
        names = ", ".join(dict.fromkeys(one.name for one in self.sightings))
        return counted(len(self.check_ids), "check") + f" on {names}" * self.names_targets

    @property
    def remedies(self) -> list[Row]:
        """What the engines' adapters advise, each text once."""
        names: dict[str, dict[str, None]] = {}
        for one in self.sightings:
            if remedy := one.finding.example.facts.get("remedy"):
                names.setdefault(str(remedy), {})[one.name] = None
        return [("fix", f"{', '.join(who)}: {remedy}") for remedy, who in names.items()]

    @property
    def rows(self) -> list[Row]:
        """The smallest calls, what they gave, the fix and one command."""
        first = self.sightings[0]
        shown_on = [("on", first.name)] * (len({one.name for one in self.sightings}) > 1)
        plain = (one.finding for one in self.sightings if "remedy" not in one.finding.example.facts)
        usual = [("fix", one.words.fix) for one in plain if one.words.fix][:1]
        command = self.target.again(*(check.id for check in first.finding.checks))
        again = [("again", command)] if command else []
        return [*shown_on, *seen(self.example), *self.remedies, *usual, *again]


def seen(check: Verdict) -> list[Row]:
    """A check's evidence. A row's text may have several lines."""
    frames = check.facts.get("traceback") if check.harm is Harm.CRASH else None
    rows = {
        "calls": "\n".join(filter(None, [*check.steps, check.call])),
        "expected": check.expected,
        "got": check.got,
        "why" if check.outcome == "unsupported" else "found": check.detail,
        "place": place_of(check),
        "at": "\n".join(map(str, frames)) if isinstance(frames, list) else "",
    }
    return [(name, text) for name, text in rows.items() if text]


@dataclass
class Unjudged:
    """Checks that ended in the same error."""

    target: TargetResult
    name: str
    checks: list[Verdict]

    @property
    def title(self) -> str:
        return f"{counted(len(self.checks), 'check')} could not be judged on {self.name}"

    @property
    def rows(self) -> list[Row]:
        first = self.checks[0]
        rows = [("check", first.id), *seen(first), ("again", self.target.again(first.id))]
        return [row for row in rows if row[1]]


class Lead:
    def __init__(self, results: Results, dashes: str = "--") -> None:
        """`dashes` is how a flag begins where the report is read."""
        self.results, self._dashes = results, dashes
        self.problems = results.problems()
        self.causes = sorted(_causes(results), key=_order)
        self.counts = tally(one for t in results.targets for one in states_of(results, t))

    @property
    def headline(self) -> str:
        said = [self._failure()] if self.problems else self._success()
        return "; ".join([*said, *self._unrecorded_harm(), *self._left_out()])

    def _unrecorded_harm(self) -> Iterator[str]:
        """With no baseline for its version, an engine's drift fails no run, however grave it is."""
        for target in self.results.targets:
            if target.view != "native" or (target.baseline and target.baseline.exact):
                continue
            harms = dict.fromkeys(one.harm for one in target.findings if one.outcome == "drift")
            if grave := [_GRAVE[harm] for harm in harms if harm.is_grave]:
                does = " and ".join(grave)
                yield f"{target.title} itself {does} data, and has no baseline to fail against"

    def _success(self) -> list[str]:
        tolerated, excused = self._counts("tolerated"), self._counts("known")
        excused.pop("convention", None)
        said = ["No rule failed"]
        if tolerated:
            said = ["No new harm" if "harm" in excused else "No harm found"]
            said.append(f"{' and '.join(tolerated.values())} tolerated")
        if excused:
            said.append(f"{' and '.join(excused.values())} excused as known")
        return [*said, *dict.fromkeys(self._ranking_caveats())]

    def _failure(self) -> str:
        said = [
            f"{count} {'broken' if kind == 'convention' else 'found'}"
            for kind, count in self._counts("failed").items()
        ]
        diffs = [target.baseline for target in self.results.targets if target.baseline]
        if changed := sum(change.counts for diff in diffs for change in diff.changes):
            said.append(f"{counted(changed, 'verdict')} changed")
        worst = max(status for status, _ in self.problems)
        if missing := len(self.results.missing):
            said.append(f"{counted(missing, 'run')} missing")
        elif worst > BROKEN:
            said.append("interrupted" if worst > 128 else "incomplete")
        return f"Not fine: {', '.join(said)}" if said else "Not fine"

    @property
    def reasons(self) -> list[str]:
        """Why the run fails, unless that would only count a lone target's failed checks again."""
        is_lone = len(self.problems) == len(self.results.targets) == 1
        if is_lone and "failed" in self.counts:
            return []
        return [reason for _, reason in self.problems]

    def notes(self) -> list[str]:
        """What a reader needs beside the headline."""
        runs = [replace(run, fail_on="harm") for run in self.results.runs]
        notes = []
        if self.problems and not replace(self.results, fail_on="harm", runs=runs).problems():
            kinds = " and ".join(f"{kind}s" for kind in self._counts("failed"))
            notes.append(f"Only {kinds} fail this run: {self._dashes}fail-on harm would pass.")
        if any(not cause.example.anomaly for cause in self.causes):
            notes.append("An earlier release recorded no causes, so harm is guessed from the rule.")
        return notes

    @property
    def unjudged(self) -> list[Unjudged]:
        """When a target itself failed, its one message stands for the checks that it took along."""
        found: dict[tuple[int, str], Unjudged] = {}
        for place, target in enumerate(self.results.targets):
            for check in target.checks:
                if check.outcome == "error" and target.error is None:
                    if (key := (place, check.detail)) not in found:
                        found[key] = Unjudged(target, name_of(self.results, target), [])
                    found[key].checks.append(check)
        return list(found.values())

    def _counts(self, state: str) -> dict[str, str]:
        """Such as "2 risks", for each kind that has findings in this state."""
        found = Counter(cause.kind for cause in self.causes if cause.state == state)
        kinds = filter(found.get, ["harm", "risk", "convention"])
        return {kind: counted(found[kind], kind) for kind in kinds}

    def _left_out(self) -> list[str]:
        targets = [one for one in self.results.targets if self.results.run_of(one).tier == "smoke"]
        left = [check for check in all_checks("quick") if targets and not check.is_in("smoke")]
        if all((target.store or {}).get("layer") for target in targets):
            left = [check for check in left if "protocol" not in check.features]
        if not left:
            return []
        groups = {check.group for check in left}
        kinds = ["large data"] if any(check.data for check in left) else []
        kinds += [words for group, words in _KINDS_OF_CHECK.items() if group in groups]
        what = f"{counted(len(left), 'check')} ({', '.join([*kinds, 'rarer cases'])})"
        return [f"smoke left out {what}, which {self._dashes}tier quick runs"]

    def _ranking_caveats(self) -> Iterator[str]:
        for target in self.results.targets:
            if target.view != "custom":
                continue
            groups = {check.group for check in target.checks if check.outcome in JUDGED}
            given = (target.store or {}).get("traits")
            traits = given if isinstance(given, dict) else {}
            is_opaque = traits.get("own_embedder") or traits.get("scores") == "opaque"
            if (target.store or {}).get("layer"):
                yield "the quality of extraction was not judged"
            elif groups.isdisjoint(["scores", "ranking"]):
                yield "ranking was not judged"
            elif is_opaque or "scores" not in groups:
                yield "ranking was judged only by black-box rules"


def _causes(results: Results) -> list[Cause]:
    found: dict[Sequence[object], Cause] = {}
    for target in results.targets:
        name, repeats = name_of(results, target), Counter[Sequence[object]]()
        for finding in target.findings:
            example, words = finding.example, finding.words
            standing = state(example, results.fail_on_of(target))
            if standing == "drift" and target.view == "custom":
                standing = "known"
            key: Sequence[object] = standing, finding.harm, words.cause, place_of(example)
            if not example.anomaly:  # of an earlier release, where each check is a finding
                key = standing, finding.harm, example.id if finding.harm.gates else example.group
            elif standing != "drift":  # two bugs of one kind in one store are still two
                repeats[key := (*key, words.title)] += 1
                key = *key, repeats[key]
            cause = found.setdefault(key, Cause(standing, [], len(results.targets) > 1))
            cause.sightings.append(Sighting(target, name, finding))
    return list(found.values())


def _order(cause: Cause) -> tuple[object, ...]:
    """What fails a run, then a store's other findings, then the engines' own drift."""
    example = cause.example
    if example.anomaly:
        is_first = cause.harm.is_grave or example.anomaly in _FIRST_DRIFTS
    else:  # the harm is a guess
        is_usual = not cause.harm.gates and example.group in _FIRST_DRIFTS.values()
        is_first = is_usual or cause.harm is Harm.LEAK
    return (
        cause.state == "drift",
        not (is_first and cause.state == "drift"),
        not cause.harm.gates,
        cause.state != "failed",
        severity(cause.example),
        -len(cause.check_ids),
    )


def gravest_groups_first(groups: Sequence[str]) -> list[str]:
    """By what their rules guard, whatever the verdicts, so that rows stay put from run to run."""
    return sorted(groups, key=[*_GROUPS, *groups].index)
