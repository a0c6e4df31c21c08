"""Users' baselines and `known` patterns name checks, so a released id never goes away."""

from pathlib import Path

from recallcheck.contract.checks import all_checks

RELEASED = Path(__file__).with_name("released_check_ids.txt").read_text().split()


def test_every_released_id_is_still_an_id():
    assert len(RELEASED) >= 247
    assert set(RELEASED) <= {check.id for check in all_checks()}
