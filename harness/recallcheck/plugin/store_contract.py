"""The contract as a base class for a user's own pytest run."""

from typing import Any, ClassVar

import pytest

from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.driver.address import redact
from recallcheck.hosting.factory import Factory
from recallcheck.model.environment import StoreEnv
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.plugin.session import UserSession
from recallcheck.plugin.suite import Suite
from recallcheck.results.verdict import Verdict
from recallcheck.runtime.server import Server
from recallcheck.targets.custom import CustomTarget, UnusableStore

JUDGED = pytest.StashKey[tuple[Judge, Verdict]]()
_JUDGES = pytest.StashKey[dict[str, Judge | str]]()  # or the test that found it unusable


class MemoryStoreContract(Suite):
    """Subclass it as `Test...` and define `make_store`. Set `engine` to have a server started."""

    engine: ClassVar[str | None] = None

    def make_store(self, env: StoreEnv) -> Any:
        """Your store, plain or async. A second call with the same `env` is a second handle."""
        raise NotImplementedError(f"{type(self).__name__} must define make_store(self, env)")

    def _judge(self, request: pytest.FixtureRequest) -> Judge:
        session, test = UserSession.of(request.config), request.node
        server = session.server(self.engine, for_store=True) if self.engine else None
        owner, suite = test.getparent(pytest.Class), suite_of(test)
        found = owner.stash.setdefault(_JUDGES, {})
        # A test that is run again must fail again, and not be skipped on its own account.
        if found.get(suite, test.nodeid) == test.nodeid:
            found[suite] = test.nodeid
            made = self._examined(session, server, hasattr(test, "callspec"))
            found[suite] = Judge(made)
            made.tier = session.option("tier", "quick")
            made.planned = _sure_to_run(test, made.tier)
            made.fail_on = session.option("fail_on", "harm")
            # Another test may run between two of this class's, and then the class starts anew.
            owner.addfinalizer(lambda: found.pop(suite).target.close())
        if not isinstance(judge := found[suite], Judge):
            pytest.skip("not run: the store is unusable, as the first error says")
        target = judge.target
        assert isinstance(target, CustomTarget)
        target.host.source = self.make_store  # fixtures may have put something on this instance
        return judge

    def _judged(self, test: pytest.Item, judge: Judge, verdict: Verdict) -> None:
        test.stash[JUDGED] = judge, verdict

    def _examined(
        self, session: UserSession, server: Server | None, parametrized: bool
    ) -> CustomTarget:
        portable: Factory | str | None = Factory.naming(type(self))
        if parametrized or vars(self):
            portable = "another process would lack the fixtures that set this class up"
        try:
            seconds = session.option("call_timeout", None)
            disposable, flag = session.option("disposable", False), "--recallcheck-disposable"
            return CustomTarget(
                self.make_store, server, portable, seconds, session.say, disposable, flag
            )
        except (UnusableStore, EngineUnavailable, InvalidInput) as error:
            reason = server.address.scrub(str(error)) if server and server.address else str(error)
            raise pytest.fail.Exception(redact(reason), pytrace=False) from None


def _sure_to_run(test: pytest.Item, tier: str) -> set[str]:
    """The checks of this test's suite that were selected, and neither replaced nor marked."""
    if hasattr(test.config, "workerinput"):  # xdist may give any of them to another worker
        return set()
    ours = {getattr(Suite, check.test_name): check.id for check in all_checks(tier)}
    return {
        ours[one.function]
        for one in test.session.items
        if isinstance(one, pytest.Function) and one.function in ours
        if suite_of(one) == suite_of(test)
        if not any(map(one.get_closest_marker, ("skip", "skipif", "xfail")))
    }


def suite_of(test: pytest.Item) -> str:
    """Its class, with the parameters that it runs under: each may be another store."""
    owner, callspec = test.getparent(pytest.Class), getattr(test, "callspec", None)
    assert owner is not None
    return owner.nodeid + (f"[{callspec.id}]" if callspec else "")
