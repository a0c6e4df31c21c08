"""The time checks change the host's zone, reach a command with it, and always put it back."""

import os
import shlex
import sys
import time
from pathlib import Path

import pytest
from mutants.catalogue.operators_samples import StoresLocalTime
from mutants.store import CorrectStore
from mutants.trial import verdicts

from recallcheck.contract.checks import all_checks
from recallcheck.hosting.command import Command

ROOT = Path(__file__).parents[2]
[TIMES] = [check for check in all_checks() if check.id == "operators.times_hold_in_any_host_zone"]
SERVED = """
import runpy
from mutants.catalogue.operators_samples import OrdersByTheLocalClock
from mutants.store.edits import RichStore

RichStore.position = OrdersByTheLocalClock.position
runpy.run_path({path!r}, run_name="__main__")
"""


class Interrupted(CorrectStore):
    def insert_batch(self, memories):
        if time.timezone == 8 * 3600:
            raise KeyboardInterrupt
        return super().insert_batch(memories)


@pytest.fixture(params=[None, "NPT-5:45"])
def own_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param or "")
        if request.param is None:
            patch.delenv("TZ")
        time.tzset()
        yield request.param, time.timezone
    time.tzset()


def test_the_finding_names_the_zone_and_the_users_own_is_restored(own_zone):
    [(verdict, _)] = verdicts(StoresLocalTime, [TIMES], finds_causes=True)
    assert verdict.cause == "host_zone"
    assert "TZ=PST8PDT" in verdict.title
    assert any('set_zone(zone="PST8PDT"' in line for line in verdict.source)
    assert (os.environ.get("TZ"), time.timezone) == own_zone


def test_the_zone_is_restored_after_ctrl_c(own_zone):
    with pytest.raises(KeyboardInterrupt):
        list(verdicts(Interrupted, [TIMES]))
    assert (os.environ.get("TZ"), time.timezone) == own_zone


@pytest.mark.slow
@pytest.mark.parametrize(("wrapper", "outcome"), [("", "failed"), ("env TZ=UTC0", "unsupported")])
def test_a_command_gets_the_zone_or_is_not_judged(tmp_path, monkeypatch, wrapper, outcome):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    store = tmp_path / "store.py"
    store.write_text(SERVED.format(path=str(ROOT / "tests/hosting/served_store.py")))
    words = shlex.join([sys.executable, str(store), str(tmp_path / "traffic")])
    [(verdict, _)] = verdicts(Command.parse(f"{wrapper} {words}"), [TIMES])
    assert verdict.outcome == outcome, verdict.detail
