"""A check: its rule, what it needs, and its trials."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from recallcheck.contract.smoke import SMOKE
from recallcheck.hosting.calls import Hung, NotWaitedFor
from recallcheck.model.environment import Traits
from recallcheck.model.errors import Unsupported
from recallcheck.model.protocol import METRICS
from recallcheck.model.values import Memory
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import Violation, worse
from recallcheck.oracle.target import Target
from recallcheck.results.evidence import Harm
from recallcheck.results.policy import excuses_of

TIERS = ("smoke", "quick", "full")  # each holds those before it
_OF_ANY_STORE = ("recall", "outages", "races", "erasure", "models", "known")  # a layer too


@dataclass(frozen=True)
class Check:
    body: Callable[[Any, Scene], None]
    needs: tuple[str, ...] = ()  # features, as in Target.lacks; a metric among them is the one used
    trials: int = 1  # each on a fresh store with other data, and all must hold
    quick_trials: int = 1  # the first so many of them
    tier: str = "quick"
    awkward: bool = False  # its data is unusual, so an engine's error is drift and not our bug
    varying: bool = False  # an engine may pass it by luck, so its native verdict may not repeat
    exotic: bool = False  # a store may cleanly refuse its data, as it may an awkward check's
    since: int = 1  # the revision of the contract that added it
    data: Callable[[Scene], list[Memory]] | None = None  # written first, as `scene.planted`

    @property
    def features(self) -> tuple[str, ...]:
        """All that it needs. A search is judged by the vectors that were planted for it."""
        protocol = [] if self.group in _OF_ANY_STORE else ["protocol"]
        return (*protocol, *self.needs, *["ranking"] * ("search" in self.needs))

    @property
    def group(self) -> str:
        return self.body.__qualname__.partition(".")[0].lower()

    @property
    def id(self) -> str:
        return f"{self.group}.{self.body.__name__.removeprefix('test_')}"

    @property
    def least_tier(self) -> str:
        return "smoke" if self.id in SMOKE else self.tier

    def is_in(self, tier: str) -> bool:
        return TIERS.index(self.least_tier) <= TIERS.index(tier)

    @property
    def turn(self) -> int:
        """A run sorts by this: smoke first, in its order, and then the rest as they are listed."""
        return SMOKE.index(self.id) if self.id in SMOKE else len(SMOKE)

    def has_known_fault(self, traits: Traits) -> bool:
        return any(
            excuse.names(self.id)
            for excuse in excuses_of(traits)
            if (excuse.pattern, excuse.harm) != ("*", Harm.CONVENTION)  # which names no fault
        )

    def tier_on(self, target: Target) -> str:
        """The tier whose sizes it takes. A known fault may need the larger ones to show."""
        is_larger = target.tier == "quick" and self.has_known_fault(target.traits)
        return "full" if is_larger or target.tier == "full" else "quick"

    def trials_on(self, target: Target) -> int:
        if self.tier_on(target) == "full":
            return self.trials
        return 1 if target.view == "normalized" else self.quick_trials  # it leaves nothing to luck

    @property
    def test_name(self) -> str:
        return f"test_{self.id.replace('.', '_')}"

    @property
    def rule(self) -> str:
        return " ".join((inspect.getdoc(self.body) or "").split())


def check(*needs: str, **options: Any) -> Callable[[Callable[[Any, Scene], None]], Check]:
    """Declare a check of the group that its class names. Its docstring is the rule."""
    return lambda body: Check(body, needs, **options)


@dataclass
class Attempt:
    """What one go at a check showed: the worst broken rule of its trials, and the last scene."""

    observed: dict[str, Any] = field(default_factory=dict)
    broken: Violation | None = None
    scene: Scene | None = None


def attempt(
    check: Check,
    target: Target,
    cleanup: ExitStack,
    into: Attempt | None = None,
    goes_on: bool = True,
    among_others: bool = False,
) -> Attempt:
    """Run the trials. The last scene stays open until `cleanup` closes."""
    __tracebackhide__ = True
    target.need(*check.features)
    into = into or Attempt()
    metric = next((feature for feature in check.needs if feature in METRICS), target.usual_metric)
    by_luck, broken_trials = check.varying and target.view == "native", 0
    looks_on = goes_on and (target.view == "custom" or target.tier == "full")
    among_others |= target.view == "normalized"  # whose answers depend on no other user's rows
    for trial in range(trials := check.trials_on(target)):
        cleanup.close()
        # Checks that can share their data get the same, whether they run alone or together.
        seed = f"{target.seed} {check.data.__name__ if check.data else check.id} {trial}"
        scene = Scene(target, metric, seed, trial, cleanup, among_others, check.tier_on(target))
        into.scene, scene.observed, scene.goes_on = scene, into.observed, goes_on
        try:
            worst = run_on(scene, check)
        except Unsupported:
            if (worst := scene.worst) is None and into.broken is None:
                raise
        if worst is None:
            continue
        broken_trials, into.broken = broken_trials + 1, worse(into.broken, worst)
        if worst.harm is Harm.CRASH or (not by_luck and (worst.harm.gates or not looks_on)):
            break
    if by_luck and trials > 1:
        into.observed.update(broken_trials=broken_trials, trials=trials)
    return into


def run_on(scene: Scene, check: Check) -> Violation | None:
    """The worst that the check's body sees."""
    __tracebackhide__ = True

    def body() -> None:
        __tracebackhide__ = True
        if check.data is not None and not scene.planted:
            scene.planted = scene.write(check.data(scene), "given")
        check.body(None, scene)

    scene.unusual = check.awkward or check.exotic
    try:
        return scene.worst_of(body)
    except NotWaitedFor:
        raise  # which proves nothing about this call
    except Hung as hung:
        return worse(scene.worst, scene.hang(hung))
