"""The test class that `recallcheck run` hands to pytest."""

import pytest

from recallcheck.cli._session import PLUGIN_NAME, Session
from recallcheck.contract._checks import Checks
from recallcheck.contract._target import Target
from recallcheck.contract.groups._known import Known


@pytest.mark.usefixtures("target_key")
class TestContract(Known, Checks):
    def _target(self, request: pytest.FixtureRequest) -> Target:
        session = request.config.pluginmanager.get_plugin(PLUGIN_NAME)
        assert isinstance(session, Session)
        return session.target(request.node)
