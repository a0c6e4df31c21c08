"""One target's way through an upgrade, and its verdicts."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from recallcheck.hosting.calls import Hung
from recallcheck.hosting.host import UnusableStore
from recallcheck.model.errors import EngineRefused, EngineUnavailable, InvalidInput, Unsupported
from recallcheck.oracle.restarts import once_it_answers
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import Violation, seen, worse
from recallcheck.oracle.target import Target
from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.results.policy import verdict_on
from recallcheck.results.verdict import Verdict
from recallcheck.results.words import describe
from recallcheck.upgrade import checks
from recallcheck.upgrade.checks import CONTENTS, READS, RULES, Read, Workload
from recallcheck.upgrade.deployment import Deployment

# What opening a store raises. InvalidInput is for a collection whose label has changed.
CANNOT_OPEN = (EngineUnavailable, EngineRefused, InvalidInput, UnusableStore)
_IF_REFUSED = "Follow the vendor's upgrade path through the versions between, or export and import."


class Trial:
    def __init__(
        self, deployment: Deployment, target: Target, seed: int, size: int, stack: ExitStack
    ) -> None:
        self._deployment = deployment
        self._scene = Scene(target, target.usual_metric, f"{seed} upgrade", 0, stack)
        self._scene.goes_on = True
        self._workload = Workload(self._scene, size)
        self._habits: set[Anomaly] = set()  # conventions that the old version broke already
        self._sound = list(READS)  # the reads that the old version got right
        self.verdicts: dict[str, Verdict] = {}
        self._index = ""

    # On the old version. What is broken here is not the upgrade's doing.

    def write(self) -> Violation | None:
        """Returns the harm that kept it from writing, if any did."""
        scene, workload = self._scene, self._workload

        def write() -> None:
            self._scene.reopen()
            workload.write_bulk()
            if scene.target.view == "native":
                self._index = self._deployment.settle(scene, workload.searches)
            workload.write_recent()

        return self._harm_of(write)

    def look(self) -> None:
        """Read twice, since an answer that varies by itself cannot be compared."""
        for read in READS:
            try:
                self._scene.need(*read.needs)
                harm = self._harm_of(partial(read.body, self._workload))
                if harm is None and read not in CONTENTS:
                    self._scene.reopen()
                    harm = self._harm_of(partial(read.body, self._workload))
            except Unsupported as error:
                self._settle(read.id, "unsupported", str(error))
            else:
                if harm is None:
                    continue
                self._settle(read.id, "error", already_broken(self._deployment, harm))
            self._sound.remove(read)

    def _harm_of(self, action: Callable[[], None]) -> Violation | None:
        violation = self._attempt(action)
        if violation is None or violation.harm.gates:
            return violation
        self._habits.add(violation.anomaly)
        return None

    def close(self) -> None:
        self._scene.close_all()

    # On the new version. Each returns whether there is a store left to go on with.

    def opens(self, refusal: Exception | None) -> bool:
        return self._judge(checks.OPENS, partial(self._open_after, refusal))

    def read(self) -> bool:
        return all(self._judge(one.id, partial(one.body, self._workload)) for one in self._sound)

    def read_again(self, refusal: Exception | None) -> bool:
        def judge() -> None:
            self._open_after(refusal)
            self._read(self._sound)

        return self._judge(checks.RESTART, judge, "after the upgrade and a restart")

    def write_again(self) -> bool:
        def judge() -> None:
            self._workload.pass_the_deadlines()
            self._open_after(None)  # a handle in another process has a copy of the clock
            self._workload.write_later()
            self._read(CONTENTS)

        return self._judge(checks.WRITES, judge)

    def read_last(self, refusal: Exception | None) -> bool:
        def judge() -> None:
            self._open_after(refusal)
            self._read(CONTENTS)

        return self._judge(checks.WRITES_LAST, judge, "after the upgrade and a restart")

    def _read(self, reads: Sequence[Read]) -> None:
        sound = [read for read in reads if read in self._sound]
        if not sound:
            raise Unsupported("the old version got no read right, so none can be judged")
        self._scene.each(sound, lambda read: read.body(self._workload))

    def _open_after(self, refusal: Exception | None) -> None:
        """`refusal` is why the server did not come up, if it did not."""
        scene, host = self._scene, self._deployment.server.host

        def open_it() -> None:
            try:
                self._scene.reopen()
                if CONTENTS[0] in self._sound:
                    self._workload.knock()
            except CANNOT_OPEN as error:
                # A server that answers its probe may still be loading collections.
                if isinstance(error, EngineUnavailable) and host is not None and host.running():
                    raise
                raise self._refused(self._with_log(error)) from None

        if refusal is not None:
            raise self._refused(str(refusal))
        once_it_answers(scene, open_it)

    def _with_log(self, error: Exception | str) -> str:
        server = self._deployment.server
        return str(error) if server.host is None else server.with_log(f"failed: {error}")

    def _refused(self, words: str) -> Violation:
        release = self._deployment.release
        version = f"{self._deployment.server.product} {release.tag}"
        title = f"{version} does not run on the old version's data"
        fix = release.engine.versions.if_refused or _IF_REFUSED
        return Violation(seen(Anomaly.RAISED, words, cause="upgrade_refused", title=title, fix=fix))

    def _attempt(self, action: Callable[[], None]) -> Violation | None:
        scene = self._scene
        try:
            worst = scene.worst_of(action)
        except Hung as hung:
            worst = worse(scene.worst, scene.hang(hung))
        if scene.target.failure is not None:  # whatever was made of the errors that this caused
            raise UnusableStore(scene.target.failure)
        return worst

    def _judge(
        self, check_id: str, action: Callable[[], None], when: str = "after the upgrade"
    ) -> bool:
        scene, started = self._scene, time.perf_counter()
        scene.observed = {"index": self._index} if self._index and "answers" in check_id else {}
        server = self._deployment.server
        try:
            violation = self._attempt(action)
        except Unsupported as error:
            self._settle(check_id, "unsupported", str(error))
            return True
        except EngineUnavailable as error:
            if server.host is None or server.host.running():
                raise
            violation = self._refused(self._with_log(error))
        if violation is None or violation.anomaly in self._habits:
            self._settle(check_id, "passed")
        else:
            evidence = violation.evidence
            if violation.harm is Harm.CRASH and not evidence.cause and server.host is not None:
                evidence = replace(evidence, detail=self._with_log(evidence.detail))
            title = evidence.title or f"{describe(evidence, RULES[check_id]).title}, {when}"
            self.verdicts[check_id] = verdict_on(check_id, replace(evidence, title=title))
        seconds = round(time.perf_counter() - started, 3)
        self.verdicts[check_id] = verdict = replace(
            self.verdicts[check_id], rule=RULES[check_id], observed=scene.observed, seconds=seconds
        )
        if not verdict.is_broken:
            return True
        is_over = verdict.cause == "upgrade_refused" or verdict.anomaly == Anomaly.HUNG
        if is_over or check_id == checks.OPENS:
            # Not errors: the run has its verdict, and an error would say that it has none.
            for other in RULES.keys() - self.verdicts.keys():
                self._settle(other, "unsupported", f"not run, since {check_id} failed")
            return False
        return True

    def _settle(self, check_id: str, outcome: str, detail: str = "") -> None:
        self.verdicts[check_id] = Verdict(check_id, outcome, rule=RULES[check_id], detail=detail)


def already_broken(deployment: Deployment, violation: Violation) -> str:
    version = f"{deployment.server.product} {deployment.version}"
    return (
        f"broken on {version} with no upgrade, which `recallcheck run` can explain: "
        f"{violation.evidence.detail}"
    )
