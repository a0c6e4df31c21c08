"""The pytest plugin of a worker: it starts each engine in turn and reports every verdict."""

import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from recallcheck.contract.check import Check
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.contract.known import KNOWN_IS_STRICT
from recallcheck.driver.address import redact
from recallcheck.hosting.factory import Factory
from recallcheck.hosting.host import Misdescribed
from recallcheck.hosting.other_process import Interpreter
from recallcheck.hosting.packages import packages_of
from recallcheck.model.errors import EngineRefused, EngineUnavailable, InvalidInput
from recallcheck.oracle.target import Target
from recallcheck.results.verdict import Verdict
from recallcheck.runner.plan import NO_ENGINE, Plan
from recallcheck.runtime.progress import progress_to
from recallcheck.runtime.registry import find_engine, installed_version
from recallcheck.runtime.scratch import NotDisposable
from recallcheck.runtime.serve import serve, serve_for_store
from recallcheck.runtime.server import Server
from recallcheck.runtime.signals import uninterrupted
from recallcheck.targets.custom import CustomTarget, UnusableStore
from recallcheck.targets.engine import EngineTarget

PLUGIN_NAME = "recallcheck-session"
VERDICT = pytest.StashKey[Verdict]()
_CHECKS = {check.test_name: check for check in (*all_checks(), KNOWN_IS_STRICT)}


def _key(item: pytest.Item) -> tuple[str, str]:
    assert isinstance(item, pytest.Function)
    key = item.callspec.params["target_key"]
    assert isinstance(key, tuple)
    return key


def _check(item: pytest.Item) -> Check:
    check = _CHECKS.get(getattr(item, "originalname", ""))
    if check is None:
        raise pytest.UsageError(f"{item.nodeid} is not part of the contract")
    return check


class Session:
    __name__ = PLUGIN_NAME

    def __init__(self, plan: Plan, emit: Callable[..., None], claims: Path) -> None:
        """`claims` is a folder that all the workers of a run share."""
        self.plan, self._emit, self._claims = plan, emit, claims
        self._engine: str | None = None
        self._server: Server | None = None
        self._target: Target | None = None
        self._judge: Judge | None = None
        self._server_stack, self._target_stack = ExitStack(), ExitStack()
        self._given_up: set[tuple[str, str]] = set()
        self._claimed: set[str] = set()
        self._interpreter = Interpreter(lasting=True)
        self._of_the_store: set[str] = set()  # modules that came while it ran, on any engine

    def judge(self, item: pytest.Item) -> Judge:
        engine, view = _key(item)
        try:
            if engine != self._engine:
                self.close()
                self._server = None if engine == NO_ENGINE else self._start(engine)
                self._engine = engine
            if self._target is None or self._target.view != view:
                self._target_stack.close()
                self._target = self._target_stack.enter_context(closing(self._open(engine, view)))
                self._judge = Judge(self._target, on_broken=partial(self._broken, engine, view))
                self._target.seed, self._target.tier = self.plan.seed, self.plan.tier
                is_beside_a_store = view != "custom" and self.plan.store is not None
                self._target.fail_on = "any" if is_beside_a_store else self.plan.fail_on
                self._target.planned = {
                    _check(one).id for one in item.session.items if _key(one) == (engine, view)
                }
        except (NotDisposable, Misdescribed) as error:
            self._given_up.add((engine, view))
            self._emit("refused", reason=str(error))
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        except (EngineUnavailable, EngineRefused, InvalidInput, UnusableStore) as error:
            address = self._server.address if self._server else None
            reason = address.scrub(str(error)) if address else redact(str(error))
            self._give_up(engine, reason, view if engine == self._engine else None)
            raise pytest.fail.Exception(reason, pytrace=False) from None
        assert self._judge is not None
        return self._judge

    def _open(self, engine: str, view: str) -> Target:
        if view != "custom":
            assert self._server is not None
            ours = EngineTarget(self._server, view, share=True)
            ours.interpreter = self._interpreter  # a client takes seconds to import
            return ours
        factory, before = self.plan.factory(), sys.modules.keys() - self._of_the_store
        target = CustomTarget(
            factory,
            self._server,
            factory,
            self.plan.call_timeout,
            lambda line: self._emit("slow", line=line),
            disposable=self.plan.server_options.disposable,
        )
        self._emit("examined", engine=engine, store=target.summary())
        if isinstance(factory, Factory):  # at the end, since a call may import what it needs
            self._target_stack.callback(self._built_on, engine, factory, before)
        return target

    def _built_on(self, engine: str, factory: Factory, before: set[str]) -> None:
        self._of_the_store = sys.modules.keys() - before
        self._emit("built_on", engine=engine, packages=packages_of(factory.source, before))

    def _broken(self, engine: str, view: str, verdict: Verdict) -> None:
        self._emit("broken", engine=engine, view=view, verdict=asdict(verdict))

    def _start(self, name: str) -> Server:
        engine = find_engine(name)
        views = {view for one, view in self.plan.targets if one == name}
        beside = partial(serve, for_store="custom" in views)
        serving = serve_for_store if views == {"custom"} else beside
        with progress_to(lambda line: self._emit("slow", line=line)):
            server = self._server_stack.enter_context(serving(engine, self.plan.server_options))
        self._emit(
            "started",
            engine=name,
            views=sorted(views),
            product=server.product,
            reimplementation=server.reimplementation,
            runtime=server.runtime,
            runtime_reason=server.reason,
            image=server.image,
            server_version=server.version,
            client_version=installed_version(engine.packages[0]),
        )
        return server

    def _give_up(self, engine: str, reason: str, only_view: str | None = None) -> None:
        keys = [
            key for key in self.plan.targets if key[0] == engine and only_view in (None, key[1])
        ]
        self._given_up.update(keys)
        self._emit("gave_up", engine=engine, views=[view for _, view in keys], reason=reason)

    def close(self) -> None:
        self._engine = self._server = self._target = None
        with uninterrupted(), self._server_stack, closing(self._interpreter):
            self._target_stack.close()

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "target_key" in metafunc.fixturenames:
            metafunc.parametrize("target_key", self.plan.targets, ids="-".join)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        items[:] = [
            item
            for item in items
            if _check(item).is_in(self.plan.tier)
            and (_check(item).group != "known" or _key(item)[1] == "custom")
        ]
        in_tier = len(items)
        yield
        targets = self.plan.targets
        places = {check.id: place for place, check in enumerate(_CHECKS.values())}
        items.sort(key=lambda item: (targets.index(_key(item)), places[_check(item).id]))
        checks = [[*_key(item), _check(item).id] for item in items]
        self._emit("planned", targets=targets, checks=checks, deselected=in_tier - len(items))
        if self.plan.backwards:
            items.reverse()
            targets = targets[::-1]
        items.sort(key=lambda item: (targets.index(_key(item)), _check(item).turn))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """An engine that is down fails once. The run reports its other checks as not run."""
        return None if _key(item) not in self._given_up and self._claim(item) else True

    def _claim(self, item: pytest.Item) -> bool:
        """False if another worker has taken this check."""
        check, key = _check(item), _key(item)
        # On a user's store, the checks that share large data go together.
        unit = check.data.__name__ if check.data and key[1] == "custom" else check.id
        name = "-".join([*key, unit])
        if self.plan.split and name not in self._claimed:
            try:
                (self._claims / name).touch(exist_ok=False)
            except FileExistsError:
                return False
            self._claimed.add(name)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        verdict, (engine, view) = item.stash.get(VERDICT, None), _key(item)
        if call.excinfo is not None and (verdict is None or call.when == "teardown"):
            detail = f"during {call.when}: {call.excinfo.exconly()}"
            verdict = Verdict(_check(item).id, "error", detail=detail, rule=_check(item).rule)
            item.stash[VERDICT] = verdict
        if call.when == "teardown" and verdict is not None and _key(item) not in self._given_up:
            if self._target is not None and self._target.failure is not None:
                self._give_up(engine, self._target.failure, view)
                return (yield)
            self._emit("verdict", engine=engine, view=view, verdict=asdict(verdict))
            if verdict.outcome == "error" and self._server and (outage := self._server.outage()):
                self._give_up(engine, outage)
            if verdict.outcome == "failed" and view == "custom" and self._judge is not None:
                self._emit("examined", engine=engine, store=self._judge.summary())
        return (yield)
