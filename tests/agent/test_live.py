"""The reference agent on a real model. It runs only where RECALLCHECK_LIVE_API_KEY is set."""

import pytest

from recallcheck.agent import Agent

pytestmark = [pytest.mark.live, pytest.mark.parametrize("recallcheck_engine", ["file"])]


@pytest.mark.parametrize(
    "probe",
    ["survives_new_instance", "survives_new_process", "survives_model_change", "keeps_users_apart"],
)
def test_the_reference_agent_passes(recallcheck_probes, recallcheck_provider, probe):
    getattr(recallcheck_probes(Agent), probe)()
    assert len(recallcheck_provider.requests) >= 2
