"""Makes a pytest test of each check, and turns its verdict into pytest's terms."""

from collections.abc import Callable
from contextlib import ExitStack

import pytest

from recallcheck.contract.check import Check
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.contract.known import KNOWN_IS_STRICT
from recallcheck.oracle.steps import Violation
from recallcheck.results.verdict import Verdict


class Suite:
    """A test named `test_<group>_<rule>` for each check. A subclass says what they run on."""

    def _judge(self, request: pytest.FixtureRequest) -> Judge:
        raise NotImplementedError

    def _judged(self, test: pytest.Item, judge: Judge, verdict: Verdict) -> None:
        """Pass the verdict on to whoever reports it."""
        raise NotImplementedError


def _test_of(check: Check) -> Callable[..., None]:
    def test(self: Suite, request: pytest.FixtureRequest) -> None:
        __tracebackhide__ = True
        judge, cleanup = self._judge(request), ExitStack()
        target = judge.target
        if not check.is_in(target.tier):
            pytest.skip(f"not run: it needs --recallcheck-tier {check.least_tier}")
        request.addfinalizer(cleanup.close)
        debugging = any(request.config.getoption(name, False) for name in ("usepdb", "trace"))
        verdict, raised = judge.judge(check, cleanup, debugging)
        self._judged(request.node, judge, verdict)
        request.node.user_properties += _properties(verdict)
        if verdict.outcome == "unsupported":
            pytest.skip(f"unsupported: {verdict.detail}")
        if verdict.is_broken and not (debugging or verdict.fails(target.fail_on)):
            pytest.xfail(f"{'drift' if verdict.outcome == 'drift' else verdict.harm}: {verdict}")
        if raised is not None:
            raise _ending_in_the_check(raised, check.body)

    test.__name__, test.__doc__ = check.body.__name__, check.body.__doc__
    # pytest's -k also matches the names of a function's attributes.
    vars(test)[check.id] = True
    return test


for _check in *sorted(all_checks(), key=lambda check: check.turn), KNOWN_IS_STRICT:
    setattr(Suite, _check.test_name, _test_of(_check))


def _properties(verdict: Verdict) -> list[tuple[str, str]]:
    """For JUnit's XML, where an xfail and a skip would otherwise look alike."""
    fields = ("id", "outcome", "harm", "rule", "detail", "call", "expected", "got")
    return [
        (f"recallcheck_{name}", str(text)) for name in fields if (text := getattr(verdict, name))
    ]


def _ending_in_the_check(raised: Exception, body: Callable[..., None]) -> Exception:
    """Cut the comparison's own frames, so that a debugger stops at the line that failed."""
    frame = raised.__traceback__ if isinstance(raised, Violation) else None
    while frame is not None:
        if frame.tb_frame.f_code is body.__code__:
            frame.tb_next = None
        frame = frame.tb_next
    return raised
