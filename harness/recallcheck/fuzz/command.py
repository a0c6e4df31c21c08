"""`recallcheck fuzz`: one target after another, in this process."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from recallcheck.diagnosis.diagnosis import Diagnosis, with_true_harm
from recallcheck.driver.address import Address
from recallcheck.fuzz.search import Effort, Search
from recallcheck.hosting.calls import Hung
from recallcheck.hosting.command import Command
from recallcheck.hosting.factory import Factory
from recallcheck.hosting.secrets import PASSWORDS
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.oracle.steps import Violation
from recallcheck.oracle.target import Target
from recallcheck.programs.playing import program_of
from recallcheck.programs.printing import as_source
from recallcheck.programs.shrinking import Shrinker, Spent
from recallcheck.report.terminal import printable
from recallcheck.results.evidence import Evidence
from recallcheck.runner.out import check_writable, clear, writing_to
from recallcheck.runner.plan import NO_ENGINE
from recallcheck.runner.reproductions import reproduction, variables_of
from recallcheck.runner.supervision import interrupted, stop_signals
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.process import bypass_proxy
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.scratch import NotDisposable
from recallcheck.runtime.signals import uninterrupted
from recallcheck.targets.custom import UnusableStore
from recallcheck.targets.spec import TargetSpec

_BUDGET = 600_000  # calls, for shrinking
_REPLAYS = 5
_ATTEMPTS = 20  # of a script whose divergence comes and goes
_SCRIPT_START = "# Found by `recallcheck fuzz --seed "


def fuzz_targets(
    targets: Sequence[tuple[str, str]],
    factory: Factory | Command | None,
    server_options: ServerOptions,
    metric: str | None,
    effort: Effort,
    out: Path,
    call_timeout: float | None = None,
    fail_on: str = "any",
) -> int:
    scripts = {_script_name(engine, view, effort.seed): _SCRIPT_START for engine, view in targets}
    clear(out, scripts, [Path(factory.source)] if isinstance(factory, Factory) else [])
    check_writable(out, scripts)
    bypass_proxy()
    status = 0
    with stop_signals() as signals:
        try:
            for engine, view in targets:
                own = factory if view == "custom" else None
                spec = TargetSpec(
                    None if engine == NO_ENGINE else engine, view, server_options, own, call_timeout
                )
                gate = "any" if factory is not None and own is None else fail_on
                status = max(status, _Fuzzing(spec, metric, effort, out).run(gate))
                if signals:  # a client turned the interruption into an error of its own
                    break
        except KeyboardInterrupt:
            return interrupted(signals)
    return 128 + signals[0] if signals else status


def _script_name(engine: str | None, view: str, seed: int) -> str:
    return f"fuzz-{view if engine in (None, NO_ENGINE) else f'{engine}-{view}'}-seed{seed}.py"


class _Fuzzing:
    """The search on one target, and what is said about it."""

    def __init__(self, spec: TargetSpec, metric: str | None, effort: Effort, out: Path) -> None:
        self._spec, self._metric, self._effort, self._out = spec, metric, effort, out
        self._name = "-".join(filter(None, [spec.engine, spec.view]))
        self._address: Address | None = None
        remote = find_engine(spec.engine).remote if spec.engine else None
        if spec.server_options.url is not None and remote is not None:
            self._address = Address(spec.server_options.url, remote.schemes)

    def run(self, fail_on: str) -> int:
        try:
            with self._spec.running() as target:
                target.fail_on = fail_on
                self._address = target.server.address if target.server else None
                if not (lack := self._metric and target.lacks(self._metric)):
                    return self._search(target)
        except (NotDisposable, InvalidInput) as error:
            raise InvalidInput(self._safe(str(error))) from None
        except (Exception, SystemExit, Hung) as error:
            ours = isinstance(error, EngineUnavailable | UnusableStore)
            reason = str(error) if ours else f"{type(error).__name__}: {error}"
            print(f"error: {self._name} could not run: {self._safe(reason)}", file=sys.stderr)
            return 3
        print(f"error: --metric {self._metric}: {lack}", file=sys.stderr)
        return 2

    def _safe(self, text: str) -> str:
        text = PASSWORDS.shown(text)
        return printable(self._address.scrub(text) if self._address else text)

    def _search(self, target: Target) -> int:
        print(f"Fuzzing {self._title(target)} (seed {self._effort.seed})", flush=True)
        search, started = Search(target, self._effort), time.monotonic()
        found = search.first_divergence([self._metric] if self._metric else target.traits.metrics)
        if target.failure is not None:
            raise EngineUnavailable(target.failure)
        spent = f"{_count(search.examples, 'example')}, {_count(search.calls, 'call')}"
        spent += f", {time.monotonic() - started:.1f} s"
        if found is None:
            what = "harmful divergence" if target.fail_on == "harm" else "divergence"
            print(f"  No {what} in {spent}", flush=True)
            return 0
        print(f"  Diverged after {spent}. Shrinking.", flush=True)
        program = program_of(found)
        assert program is not None
        shrinker, repeats, cause = Shrinker(target, program, found, _BUDGET), None, None
        try:
            with suppress(Spent):
                if shrinker.repeats(_REPLAYS) < _REPLAYS:
                    shrinker = Shrinker(target, program, found, _BUDGET, tries=_REPLAYS)
                shrinker.shrink()
                repeats = shrinker.repeats(_REPLAYS)
                cause = self._cause(target, shrinker.violation) if repeats == _REPLAYS else None
        finally:  # a long search is not lost to Ctrl-C, or to a server that dies now
            with uninterrupted():
                self._report(target, shrinker, repeats, cause)
        return 1

    def _cause(self, target: Target, violation: Violation) -> Evidence | None:
        """A failure in the search for it changes nothing."""
        if target.view == "custom" and violation.harm.gates:
            with suppress(Exception, Hung):
                return Diagnosis(target).explain(with_true_harm(violation, target))
        return None

    def _title(self, target: Target) -> str:
        server, factory = target.server, self._spec.factory
        where = ""
        if server is not None:
            version = "" if server.version is None else f" {server.version}"
            where = f"{server.product}{version}, {server.runtime}"
        if factory is None:
            return printable(f"{where}, {target.view}")
        return printable(" on ".join(filter(None, [str(factory), where])))

    def _report(
        self, target: Target, shrinker: Shrinker, repeats: int | None, cause: Evidence | None
    ) -> None:
        program, violation, seed = shrinker.program, shrinker.violation, self._effort.seed
        kind = "Drift" if target.view == "native" else "Divergence"
        notes = [f"{kind} in {_count(len(program.steps), 'step')}, under {program.metric}:"]
        notes += [f"  {line}" for line in self._safe(str(violation)).split("\n")]
        cause = cause or violation.evidence
        rows = {"harm": cause.harm, "cause": cause.title, "fix": cause.fix}
        notes += [f"  {name:<9} {self._safe(text)}" for name, text in rows.items() if text]
        if target.view == "native":
            notes += ["Drift is the engine's own behaviour, which the normalized view repairs."]
        if repeats is None:
            notes += ["Shrinking was cut short."]
        elif repeats < _REPLAYS:
            notes += [f"It diverged in {repeats} of {_REPLAYS} replays, so the script repeats it."]
        print("\n".join(f"  {note}" for note in notes))
        origin = f"Found by `recallcheck fuzz --seed {seed}` in {self._title(target)}."
        header = [
            origin,
            "Run it, or give its path to pytest. It fails until this is mended.",
        ]
        script = reproduction(
            self._spec,
            target.server.runtime if target.server else None,
            [*header, "", *notes],
            as_source(program),
            fail_on="harm" if violation.harm.gates else "any",
            attempts=1 if repeats == _REPLAYS else _ATTEMPTS,
        )
        path = self._out / _script_name(self._spec.engine, self._spec.view, seed)
        with writing_to(self._out, {path.name: _SCRIPT_START}):
            self._out.mkdir(parents=True, exist_ok=True)
            path.write_text(script, "utf-8")
        variables = variables_of(self._spec)
        needs = f" (set {', '.join(variables)} to run it)" if variables else ""
        print(f"  Script: {printable(str(path))}{needs}", flush=True)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
