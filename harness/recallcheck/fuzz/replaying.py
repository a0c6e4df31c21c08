"""What a written test calls: each method is a step, made on the store and on the reference."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import pytest

from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.hosting.dependencies import WAYS
from recallcheck.model import validation as valid
from recallcheck.oracle.scene import EXPECTATIONS, Scene
from recallcheck.oracle.steps import CALLS, Moot, Program, Step, Violation
from recallcheck.oracle.target import Target
from recallcheck.oracle.vectors import DIM, axes
from recallcheck.programs.playing import Player
from recallcheck.results.evidence import FAIL_ON
from recallcheck.runtime.signals import whole_cleanup
from recallcheck.targets.spec import TargetSpec

__tracebackhide__ = True


@contextmanager
def replay(
    engine: str | None = None,
    *,
    fail_on: str = "harm",
    call_timeout: float | None = None,
    **where: Any,
) -> Iterator["Replay"]:
    """`where` names the store and its server, as for `sandbox`. All is removed at exit."""
    spec = replace(TargetSpec.named(engine, **where), call_timeout=call_timeout)
    valid.choice(fail_on, "fail_on", FAIL_ON)
    try:
        with spec.running() as target, whole_cleanup() as stack:
            target.fail_on = fail_on
            yield Replay(_Life(target, stack))
    except Moot as moot:  # as when a store now takes what it used to refuse
        _skip(f"Not run to its end: {moot}")


def _skip(reason: str) -> NoReturn:
    if "PYTEST_CURRENT_TEST" in os.environ:
        pytest.skip(reason)
    print(reason, file=sys.stderr)
    sys.exit(3)  # which the command line also gives for what could not be judged


@dataclass
class _Life:
    target: Target
    stack: ExitStack
    player: Player | None = None


@dataclass(frozen=True)
class Replay:
    """Has each method of the protocol and each expectation. Raises AssertionError at a fault."""

    _life: _Life
    _handle: int = 1
    _is_judged: bool = True

    def begin(
        self,
        query: str = "query",
        metric: str = "cosine",
        unusual: bool = False,
        proxied: bool = False,
    ) -> None:
        """Open an empty store. `query` is that of the expectations which name none.

        If it is `proxied`, its database can fail.
        """
        life = self._life
        life.stack.close()
        scene = Scene(life.target, metric, "replay", 0, life.stack)
        if proxied:
            scene.need("database")
            scene.start_over(proxied=True)
        life.player = Player.of(scene, Program((), {}, query, metric, unusual))

    @property
    def _player(self) -> Player:
        if self._life.player is None:
            self.begin()
        assert self._life.player is not None
        return self._life.player

    def plant(self, text: str, vector: Sequence[float], padded: bool = True) -> None:
        """The text embeds to these numbers, and then zeros."""
        scene = self._player.scene
        scene.embedder.plant(text, axes(*vector) if padded and len(vector) < DIM else vector)
        scene.direction = scene.embedder.embed(scene.query).astype(float)

    def handle(self, number: int) -> "Replay":
        """Another handle on the same data, which is opened if need be."""
        self._play(Step("open", handle=number))
        return replace(self, _handle=number)

    @property
    def unjudged(self) -> "Replay":
        """For a write that may be refused, or a read that is made for what it leaves behind."""
        return replace(self, _is_judged=False)

    def wait(self, seconds: float) -> None:
        self._play(Step("wait", {"seconds": seconds}))

    def reopen(self) -> None:
        self._play(Step("reopen"))

    def fail(self, dependency: str, how: str, at: int = 1, lasting: bool = False) -> None:
        """In the next call, this request to the dependency fails, and if `lasting` the rest."""
        valid.choice(how, "how", WAYS[valid.choice(dependency, "dependency", WAYS)])
        self._play(
            Step("fail", {"dependency": dependency, "how": how, "at": at, "lasting": lasting})
        )

    def hold(self, dependency: str, at: int = 1, elsewhere: bool = False) -> None:
        """The next call waits at this request while the one after is made, here or `elsewhere`."""
        valid.choice(dependency, "dependency", WAYS)
        self._play(Step("hold", {"dependency": dependency, "at": at, "elsewhere": elsewhere}))

    def check(self, check_id: str, seed: int = 0, tier: str = "quick") -> None:
        """A whole check of the contract, for a fault that no short list of calls shows."""
        target, checks = self._life.target, {check.id: check for check in all_checks()}
        check = checks[valid.choice(check_id, "check", checks)]
        target.seed, target.tier = seed, tier
        with ExitStack() as cleanup:
            verdict, raised = Judge(target, finds_causes=False).judge(check, cleanup)
        is_tolerated = verdict.is_broken and not verdict.fails(target.fail_on)
        if raised is not None and not is_tolerated:
            raise raised

    def __getattr__(self, action: str) -> Callable[..., None]:
        if action not in CALLS and action not in EXPECTATIONS:
            raise AttributeError(action)

        def step(*arguments: Any, **keywords: Any) -> None:
            given = dict(zip(CALLS.get(action, ()), arguments, strict=True)) | keywords
            self._play(Step(action, given, self._handle, action in CALLS and not self._is_judged))

        return step

    def _play(self, step: Step) -> None:
        player, fail_on = self._player, self._life.target.fail_on
        found: Violation | None = player.scene.worst_of(lambda: player.play(step))
        if found is not None and self._is_judged and found.harm.fails(fail_on):
            raise found
