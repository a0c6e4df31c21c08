"""Several workers: who starts first, and `--jobs` on a user's store."""

import pytest

from recallcheck.contract.checks import all_checks
from recallcheck.runner import workers
from recallcheck.runner.plan import Plan, choose_targets
from recallcheck.runtime.choice import ServerOptions

STORE = """
import glob, os, time
from recallcheck import Hit

class Store:
    def __init__(self, env):
        self.embed, self.rows = env.embedder.embed, []
        open(f"pid-{os.getpid()}", "w").close()
        # In the second run the first worker waits for another, or it could take every check.
        while len(glob.glob("pid-*")) == 2:
            time.sleep(0.05)
    def insert_batch(self, memories):
        self.rows += memories
    def search(self, user_id, query, top_k=3):
        hits = [Hit(m, float(self.embed(m.content) @ self.embed(query))) for m in self.rows]
        return sorted(hits, key=lambda hit: -hit.score)[:top_k]
"""
SOME = ("--store", "mine.py:Store", "-k", "each_user_sees or best_match or equal_scores_order")


def test_the_slow_engines_start_first():
    options = ServerOptions()
    plan = Plan(choose_targets([], "both", None, None, options), options, "quick", 0, None, [])
    started = [share.engines[0] for share in workers.shares(plan)]
    assert started == ["milvus", "chroma", "pgvector", "qdrant"]


def test_jobs_give_the_verdicts_of_one_process(runner):
    (runner.folder / "mine.py").write_text(STORE)
    one, three = runner(*SOME), runner(*SOME, "--jobs", 3, "--call-timeout", 60)
    assert (three.status, three.outcomes()) == (one.status, one.outcomes())
    assert set(one.outcomes().values()) == {"passed", "failed"}
    assert three.results["deselected"] == one.results["deselected"] > len(all_checks("quick")) - 5
    assert len(list(runner.folder.glob("pid-*"))) > 2
    assert not runner.leftovers()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--engine", "memory"], "a store of your own"),
        ([*SOME, "--tier", "full"], "not for the full tier"),
        ([*SOME, "--", "-x"], "arguments for pytest"),
        ([*SOME, "--disposable"], "cannot go with --disposable"),
    ],
)
def test_jobs_are_refused_where_they_could_change_a_verdict(runner, arguments, complaint):
    (runner.folder / "mine.py").write_text(STORE)
    run = runner("--jobs", 2, *arguments)
    assert (run.status, run.results) == (2, None)
    assert complaint in " ".join(run.output.split())
