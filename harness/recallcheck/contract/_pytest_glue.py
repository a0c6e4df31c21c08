"""Makes a pytest test of each check, and turns its verdict into pytest's terms."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Protocol

import pytest

from recallcheck.contract._check import Check, Verdict, judge
from recallcheck.contract._evidence import Violation
from recallcheck.contract._scene import Scene
from recallcheck.contract._target import Target

VERDICT = pytest.StashKey[Verdict]()


class Suite(Protocol):
    """The test class that the groups are mixed into."""

    def _target(self, request: pytest.FixtureRequest) -> Target: ...


def check(
    *needs: str, trials: int = 1, tier: str = "quick", awkward: bool = False, varying: bool = False
) -> Callable[[Callable[[Any, Scene], None]], Callable[..., None]]:
    """Declare a check of the group that its class names. Its docstring is the rule."""

    def declare(body: Callable[[Any, Scene], None]) -> Callable[..., None]:
        declared = Check(body, needs, trials, tier, awkward, varying)

        def test(self: Suite, request: pytest.FixtureRequest) -> None:
            __tracebackhide__ = True
            target, cleanup = self._target(request), ExitStack()
            if tier == "full" and target.tier != "full":
                pytest.skip("not run: it needs --recallcheck-tier full")
            request.addfinalizer(cleanup.close)
            verdict, raised = judge(declared, target, cleanup)
            request.node.stash[VERDICT] = verdict
            request.node.user_properties += _properties(verdict)
            if verdict.outcome == "unsupported":
                pytest.skip(f"unsupported: {verdict.detail}")
            if verdict.outcome == "drift" and not request.config.getoption("usepdb"):
                evidence = Violation(verdict.detail, verdict.call, verdict.expected, verdict.got)
                pytest.xfail(f"drift: {evidence}")
            if raised is not None:
                raise _ending_in_the_check(raised, body)

        test.__name__, test.__doc__ = body.__name__, body.__doc__
        # pytest's -k also matches the names of a function's attributes.
        vars(test).update({"_declared": declared, declared.id: True})
        return test

    return declare


def _properties(verdict: Verdict) -> list[tuple[str, str]]:
    """For JUnit's XML, where an xfail and a skip would otherwise look alike."""
    fields = ("id", "outcome", "rule", "detail", "call", "expected", "got")
    return [(f"recallcheck_{name}", text) for name in fields if (text := getattr(verdict, name))]


def _ending_in_the_check(raised: Exception, body: Callable[..., None]) -> Exception:
    """Cut the comparison's own frames, so that a debugger stops at the line that failed."""
    frame = raised.__traceback__ if isinstance(raised, Violation) else None
    while frame is not None:
        if frame.tb_frame.f_code is body.__code__:
            frame.tb_next = None
        frame = frame.tb_next
    return raised


def declared_check(function: object) -> Check | None:
    return getattr(function, "_declared", None)
