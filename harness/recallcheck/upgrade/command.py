"""The course of an upgrade, and its results."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from recallcheck.hosting.calls import Hung
from recallcheck.hosting.command import named_store, shown_store
from recallcheck.hosting.secrets import PASSWORDS, bounded, rewritten
from recallcheck.model.errors import EngineRefused, EngineUnavailable, InvalidInput, Unsupported
from recallcheck.oracle.target import Target
from recallcheck.report.files import PAGE, RESULTS, write_reports
from recallcheck.report.terminal import new_console, print_report, printable
from recallcheck.results.evidence import Harm
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict
from recallcheck.runner.out import RUN_FILES, check_writable, sparing, writing_to
from recallcheck.runner.plan import store_flags
from recallcheck.runner.supervision import stop_signals
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.process import bypass_proxy
from recallcheck.runtime.registry import find_engine, installed_version
from recallcheck.runtime.scratch import NotDisposable
from recallcheck.stores.normalized import VIEWS
from recallcheck.targets.custom import CustomTarget, UnusableStore
from recallcheck.upgrade.checks import RULES, SIZE
from recallcheck.upgrade.deployment import Deployment, Release, deployed, fetch
from recallcheck.upgrade.trial import CANNOT_OPEN, Trial, already_broken

_REHEARSAL_SIZE = 15


@dataclass(frozen=True)
class Upgrade:
    engine: str
    old: str
    new: str
    options: ServerOptions
    store: str | None = None
    is_command: bool = False
    call_timeout: float | None = None
    seed: int = 0
    fail_on: str = "any"

    def repeat(self, runtime: str | None) -> str:
        words = ["--engine", self.engine, "--from", self.old, "--to", self.new]
        if self.store is not None:
            flag = "--store-cmd" if self.is_command else "--store"
            words += [flag, shown_store(self.store, self.is_command)]
            words += store_flags(self.call_timeout, self.options, self.fail_on)
        words += ["--runtime", runtime or self.options.runtime, "--seed", str(self.seed)]
        return shlex.join(["recallcheck", "upgrade", *words])


def check_upgrade(upgrade: Upgrade, out: Path) -> int:
    engine = find_engine(upgrade.engine)
    for version in upgrade.old, upgrade.new:
        replace(upgrade.options, version=version).check(engine)
    if upgrade.store is not None:
        named_store(upgrade.store, upgrade.is_command)
    check_writable(out, RUN_FILES)
    bypass_proxy()
    console = new_console()
    course = _Course(upgrade, lambda line: console.print(printable(line), soft_wrap=True))
    results = Results(upgrade.seed, "quick", targets=course.targets, fail_on=upgrade.fail_on)
    with stop_signals() as signals:
        try:
            course.run(*fetch(engine, upgrade.options, upgrade.old, upgrade.new))
        except KeyboardInterrupt:
            course.cut_short("interrupted")
        except (EngineUnavailable, EngineRefused, UnusableStore) as error:
            course.cut_short(PASSWORDS.shown(str(error)))
        except InvalidInput:
            raise
        except (Exception, Hung) as error:  # a traceback's exit status would read as a finding
            course.cut_short(PASSWORDS.shown(f"{type(error).__name__}: {error}"))
    course.finish()
    for target in results.targets:
        target.repeat = sparing(out, target.repeat)
    results.signal = signals[0] if signals else None
    with writing_to(out, RUN_FILES):
        write_reports(results, out)
    print_report(console, results)
    console.print(printable(f"Report: {out / PAGE}, beside {RESULTS}"), soft_wrap=True)
    return results.exit_status()


class _Course:
    def __init__(self, upgrade: Upgrade, say: Callable[[str], None]) -> None:
        self._upgrade, self._say = upgrade, say
        self._for_store = upgrade.store is not None
        views = ["custom"] if self._for_store else VIEWS
        self.targets = [TargetResult(upgrade.engine, view) for view in views]
        self._trials: dict[str, Trial] = {}
        say(f"Checking {upgrade.engine} from {upgrade.old} to {upgrade.new} (seed {upgrade.seed})")

    def run(self, old: Release, new: Release) -> None:
        version = self._rehearse(new)
        if all(target.error for target in self.targets):
            return
        with deployed(old, self._for_store) as deployment, _leftovers() as stack:
            server = deployment.server
            self._say(f"writing on {server.product} {deployment.version}, {_where(old)}")
            for target in self.targets:
                target.product, target.reimplementation = server.product, server.reimplementation
                target.upgraded_from, target.server_version = deployment.version, version
                target.runtime, target.runtime_reason = server.runtime, server.reason
                target.image = new.choice.image
                target.client_version = None if new.package else _client_version(new)
                if (trial := self._begin(deployment, target, SIZE, stack)) is None:
                    continue
                self._trials[target.view] = trial
                trial.look()
            self._say(f"judging on {server.product} {version}, {_where(new)}")
            self._judge(deployment, new)

    def _rehearse(self, new: Release) -> str:
        """On empty data, so that a version that never works is not blamed on the old data."""
        with deployed(new, self._for_store) as deployment, _leftovers() as stack:
            for target in self.targets:
                self._begin(deployment, target, _REHEARSAL_SIZE, stack)
            return deployment.version

    def _begin(
        self, deployment: Deployment, result: TargetResult, size: int, stack: ExitStack
    ) -> Trial | None:
        """A trial whose data is written, or None if this target has an error."""
        if result.error is not None:
            return None
        version = f"{deployment.server.product} {deployment.version}"
        client = "the store" if result.view == "custom" else "recallcheck's client"
        unusable = f"{client} does not work on an empty {version}"
        try:
            target = self._target(deployment, result, stack)
            target.need("second_handle")
            trial = Trial(deployment, target, self._upgrade.seed, size, stack)
            harm = trial.write()
        except NotDisposable:
            raise
        except Unsupported as error:
            result.error = f"no upgrade can be judged: {error}"
        except CANNOT_OPEN as error:
            result.error = f"{unusable}: {error}"
        else:
            if harm is None:
                return trial
            is_crash = harm.harm is Harm.CRASH
            detail = f"{unusable}: {harm.evidence.detail}"
            result.error = detail if is_crash else already_broken(deployment, harm)
        return None

    def _target(self, deployment: Deployment, result: TargetResult, stack: ExitStack) -> Target:
        upgrade = self._upgrade
        if upgrade.store is None:
            return deployment.engine_target(result.view)
        factory = named_store(upgrade.store, upgrade.is_command)
        target = CustomTarget(
            factory,
            deployment.server,
            factory,
            upgrade.call_timeout,
            disposable=upgrade.options.disposable,
        )
        stack.enter_context(closing(target))
        result.store = target.summary()
        return deployment.store_target(target)

    def _judge(self, deployment: Deployment, new: Release) -> None:
        going = list(self._trials.values())

        def across(
            change: Callable[[], None], judge: Callable[[Trial, Exception | None], bool]
        ) -> None:
            if not going:
                return
            for trial in self._trials.values():
                trial.close()
            refusal = None
            try:
                change()
            except (EngineUnavailable, EngineRefused) as error:
                refusal = error
            going[:] = [trial for trial in going if judge(trial, refusal)]

        across(partial(deployment.upgrade, new), Trial.opens)
        going[:] = filter(Trial.read, list(going))
        across(deployment.restart, Trial.read_again)
        going[:] = filter(Trial.write_again, list(going))
        across(deployment.restart, Trial.read_last)

    def cut_short(self, reason: str) -> None:
        for target in self.targets:
            target.error = target.error or reason

    def finish(self) -> None:
        """A check that has no verdict is an error, never a gap or a pass."""
        for target in self.targets:
            trial = self._trials.get(target.view)
            judged = trial.verdicts if trial else {}
            detail = "not run: " + (target.error or "").partition("\n")[0]
            target.checks = [
                judged.get(check_id) or Verdict(check_id, "error", rule=rule, detail=detail)
                for check_id, rule in RULES.items()
            ]
            target.checks = [Verdict(**rewritten(vars(one), bounded)) for one in target.checks]
            target.repeat = self._upgrade.repeat(target.runtime)


@contextmanager
def _leftovers() -> Iterator[ExitStack]:
    """A store's clean-up may fail on a server that is down. Its data goes with the server's."""
    stack = ExitStack()
    try:
        yield stack
    finally:
        with suppress(Exception, Hung):
            stack.close()


def _where(release: Release) -> str:
    return f"{release.choice.image or release.choice.runtime} ({release.choice.reason})"


def _client_version(release: Release) -> str | None:
    return installed_version(release.engine.packages[0])
