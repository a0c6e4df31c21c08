"""A harm is printed before the search for its cause, and a run that is stopped there keeps it."""

import signal
from importlib.metadata import version
from pathlib import Path

from running import wait_until

STORE = '''
import time

from mutants.catalogue.isolation import SearchesEveryone


class Mine(SearchesEveryone):
    """Once it has leaked it never opens again, so the first experiment waits."""

    has_leaked = False

    def __init__(self, env):
        time.sleep(600 if Mine.has_leaked else 0)
        super().__init__(env)

    def search(self, user_id, query, top_k=3):
        import jsonschema

        hits = super().search(user_id, query, top_k)
        Mine.has_leaked |= any(hit.memory.user_id != user_id for hit in hits)
        return hits
'''
LEAKS, LATER = "isolation.each_user_sees_their_own", "sequences.a_memory_alone"


def test_ctrl_c_leaves_the_harm_that_was_printed_and_the_stores_packages(runner):
    (runner.folder / "mine.py").write_text(STORE)
    runner.env["PYTHONPATH"] = str(Path(__file__).parents[2])
    process = runner.start("--store", "mine.py:Mine", "-k", f"{LEAKS} or {LATER}")

    def is_told():
        assert process.poll() is None, process.log.read_text()
        return "leak in Mine: One user reads another's data" in process.log.read_text()

    wait_until(is_told, seconds=60)
    process.send_signal(signal.SIGINT)
    run = runner.finish(process)
    assert run.status != 0
    assert run.outcomes() == {LEAKS: "failed", LATER: "error"}
    leak = run.checks()[LEAKS]
    assert (leak["harm"], bool(leak["rule"]), bool(leak["cause"])) == ("leak", True, False)
    [target] = run.results["targets"]
    assert target["store"]["packages"]["jsonschema"] == version("jsonschema")
    assert "pytest" not in target["store"]["packages"]
