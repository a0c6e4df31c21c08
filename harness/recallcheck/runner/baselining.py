"""Applies `--baseline`, `--update-baseline` and `--strict-baseline` to a run."""

from dataclasses import dataclass, replace
from pathlib import Path

from recallcheck.contract.checks import all_checks
from recallcheck.model.environment import Traits
from recallcheck.model.errors import InvalidInput
from recallcheck.results.baselines import (
    Baseline,
    compare,
    compare_new_version,
    nearest,
    read_baselines,
    updated,
)
from recallcheck.results.run import Results, TargetResult
from recallcheck.runner.out import CANDIDATE_FILES, check_writable, input_among
from recallcheck.runner.plan import Plan
from recallcheck.runtime.registry import find_engine


@dataclass(frozen=True)
class BaselineOptions:
    directory: Path | None = None
    update: bool = False
    strict: bool = False
    allow_new_version: bool = False

    @property
    def flags(self) -> list[str]:
        """Those that a verdict depends on."""
        words = ["--baseline", str(self.directory)] if self.directory else []
        words += ["--strict-baseline"] if self.strict else []
        return [*words, "--allow-new-version"] if self.allow_new_version else words


def _without_untried_excuses(target: TargetResult, old: Baseline | None) -> TargetResult:
    """A known fault may need more data than smoke has, so a pass there does not show it mended."""
    declared = (target.store or {}).get("traits", {}).get("known", {})
    traits = Traits(known={k: v if isinstance(v, str) else tuple(v) for k, v in declared.items()})
    known = {
        check.id
        for check in all_checks("smoke")
        if check.has_known_fault(traits) and old and old.checks.get(check.id) == "drift"
    }
    tried = [one for one in target.checks if one.id not in known or one.outcome != "passed"]
    return replace(target, checks=tried)


class Baselining:
    """Reads the baselines at once, so that a bad one is reported before any engine starts."""

    def __init__(self, plan: Plan, options: BaselineOptions) -> None:
        self._options, self._tier = options, plan.tier
        if options.update and options.strict:
            raise InvalidInput("--update-baseline and --strict-baseline exclude each other")
        if options.allow_new_version and not options.strict:
            raise InvalidInput("--allow-new-version needs --strict-baseline, which it relaxes")
        chosen = options.directory
        if chosen is not None and not chosen.is_dir() and (chosen.exists() or not options.update):
            raise InvalidInput(
                f"--baseline {chosen} is not a folder; --update-baseline creates a missing one"
            )
        self._places = {
            (engine, view): chosen or (find_engine(engine).baselines if view == "native" else None)
            for engine, view in plan.targets
            if view != "normalized"  # it has no drift to record
        }
        if (options.update or options.strict) and not self._places:
            raise InvalidInput("only a native view or a --store has a baseline")
        for place in self._places.values() if options.update and chosen is None else ():
            if place is None or "site-packages" in place.parts or "dist-packages" in place.parts:
                raise InvalidInput("--update-baseline needs --baseline DIR, a folder of your own")
        self._known: dict[Path | None, list[Baseline]] = {
            place: read_baselines(place) if place else [] for place in self._places.values()
        }

    def check_room(self, out: Path) -> None:
        """A candidate's name has the server's version in it, so any name may be needed."""
        places = list(filter(None, self._places.values()))
        if self._options.update or not (places or self._options.strict):
            return
        if folder := input_among([out / "baselines"], places):
            raise InvalidInput(
                f"this run's candidates would overwrite the baselines in {folder}; "
                "give another --out"
            )
        check_writable(out, CANDIDATE_FILES)

    def apply(self, results: Results, out: Path) -> None:
        for target in results.targets:
            if (target.engine, target.view) in self._places and target.product is not None:
                place = self._places[target.engine, target.view]
                self._apply_to(target, place, out, results.fail_on_of(target))

    def _apply_to(self, target: TargetResult, place: Path | None, out: Path, fail_on: str) -> None:
        options = self._options
        if place is None and not options.strict:
            return
        old = nearest(target, self._known[place])
        judged = _without_untried_excuses(target, old) if self._tier == "smoke" else target
        comparison = compare(judged, old, options.strict, fail_on)
        if options.allow_new_version and not comparison.exact:
            comparison = compare_new_version(judged, old)
        target.baseline = comparison
        if target.error or any(check.outcome == "error" for check in target.checks):
            return  # what a sick engine did is not worth recording
        new = updated(judged, old, [check.id for check in all_checks()])
        try:
            if options.update and place is not None:
                comparison.written = str(new.write(place))
                for change in comparison.changes:
                    change.counts = False
            elif comparison.changes or not comparison.exact:
                check_writable(out, CANDIDATE_FILES)
                comparison.candidate = str(new.write(out / "baselines"))
        except (OSError, InvalidInput) as error:
            target.error = f"the baseline could not be written: {error}"
