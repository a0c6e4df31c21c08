"""The test class that a worker of `recallcheck run` hands to pytest."""

import pytest

from recallcheck.contract.judge import Judge
from recallcheck.plugin.suite import Suite
from recallcheck.results.verdict import Verdict
from recallcheck.runner.session import PLUGIN_NAME, VERDICT, Session


@pytest.mark.usefixtures("target_key")
class TestContract(Suite):
    def _judge(self, request: pytest.FixtureRequest) -> Judge:
        session = request.config.pluginmanager.get_plugin(PLUGIN_NAME)
        assert isinstance(session, Session)
        return session.judge(request.node)

    def _judged(self, test: pytest.Item, judge: Judge, verdict: Verdict) -> None:
        test.stash[VERDICT] = verdict
