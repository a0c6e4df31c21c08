"""The group `erasure`: what it finds, where it says it is, and what it leaves alone."""

import gzip
import json
import os
import pickle
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest
from mutants import layers
from mutants.catalogue import erasure_samples as samples
from mutants.store.edits import RichStore
from mutants.trial import verdicts

from recallcheck import DeterministicEmbedder, Traits
from recallcheck.contract.checks import all_checks
from recallcheck.oracle import needles
from recallcheck.runtime import remains
from recallcheck.runtime.places import in_folder
from recallcheck.runtime.remains import Search, Trace

CANARY, VECTOR = "K2BCD34F", DeterministicEmbedder(32).embed("tea")
NEEDLES = [*needles.of_text("text", CANARY), *needles.of_vector("vector", VECTOR)]


def judged(store, part="", finds_causes=False):
    checks = [check for check in all_checks() if check.group == "erasure" and part in check.id]
    return [verdict for verdict, _ in verdicts(store, checks, 0, finds_causes)]


def traces_in(folder):
    in_folder(search := Search(NEEDLES), folder, only_tables=False)
    assert search.gaps == []
    return search.traces


class Scrubs(RichStore):
    """It follows the fix for leftover bytes."""

    def opened(self):
        self.sql("PRAGMA secure_delete = ON")

    def sql(self, statement, *arguments):
        rows = super().sql(statement, *arguments)
        if not self.db.in_transaction:
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return rows

    def forget_user(self, user_id):
        super().forget_user(user_id)
        self.sql("SELECT 1")


class ErasesLater(layers.InTheBackground):
    def forget_user(self, user_id):
        self.timer = threading.Timer(0.3, super().forget_user, [user_id])
        self.timer.start()


def test_a_store_that_scrubs_passes_within_80_calls():
    calls = []

    class Counts(Scrubs):
        def __getattribute__(self, name):
            calls.extend([name] if sys._getframe(1).f_code.co_name == "__getattr__" else [])
            return super().__getattribute__(name)

    judged(Counts, "no such check")
    first_look = len(calls)
    assert [verdict.outcome for verdict in judged(Counts)] == ["passed"] * 4
    assert 40 < len(calls) - 2 * first_look < 80


@pytest.mark.parametrize("part", ["no_read", "sent_again", "no_table"])
def test_an_erasure_in_the_background_is_no_alarm(part):
    assert [verdict.outcome for verdict in judged(ErasesLater, part)] == ["passed"]


@pytest.mark.parametrize(
    ("store", "part", "place", "what"),
    [
        (samples.KeepsAHistory, "table", "the table history of *.sqlite", "text"),
        (samples.CachesVectorsForGood, "table", "the table cache of layer.db", "vector"),
        (samples.ArchivesWhatItIsTold, "file", "the file told.log.gz", "text"),
        (RichStore, "file", "the file *.sqlite-wal", "text and vector"),
    ],
)
def test_a_risk_names_its_place(store, part, place, what):
    [verdict] = judged(store, part)
    assert (verdict.harm, verdict.facts["kept"][place]) == ("risk", what)


def test_each_kind_of_delete_is_tried():
    [verdict] = judged(samples.KeepsAHistory, "table")
    assert verdict.facts["after"] == [
        "forget",
        "forget_where",
        "update",
        "a rewrite",
        "forget_user",
    ]


def test_what_is_sent_again_is_a_leak_with_a_short_program():
    [verdict] = judged(samples.KeepsMessagesAsContext, "sent_again", finds_causes=True)
    assert (verdict.harm, verdict.anomaly, verdict.fix) == ("leak", "resent", "")
    steps = [line.partition("(")[0] for line in verdict.source if line.startswith("store.")]
    assert steps[1:] == ["store.remember", "store.forget_user", "store.expect_not_resent"]


def test_data_out_of_reach_is_not_judged():
    class InMemory(RichStore):
        traits = Traits(durable=False)

        def path(self):
            return ":memory:"

    assert [verdict.outcome for verdict in judged(InMemory, "keeps_it")] == ["unsupported"] * 2


def test_text_and_vectors_are_found_in_each_form(tmp_path):
    again = (VECTOR / np.float32(1.0000002)).astype(np.float32)  # as if normalised once more
    forms = {
        "text": [
            *(CANARY.lower().encode(code) for code in ("utf-8", "utf-16-le", "utf-16-be")),
            gzip.compress(b"first") + gzip.compress(bytes(600_000) + CANARY.encode()),
            b"x" * ((1 << 18) + 12) + CANARY.encode(),  # across two reads
        ],
        "vector": [
            *(again.astype(kind).tobytes() for kind in ("<f4", ">f4", "<f8")),
            pickle.dumps(again.tolist()),
            json.dumps(again.tolist(), indent=8).encode(),
            ",".join(map(str, again)).encode(),
        ],
    }
    expected = set()
    for label, contents in forms.items():
        for number, content in enumerate(contents):
            (tmp_path / f"{label}{number}").write_bytes(content)
            expected.add(Trace(label, f"{label}{number}"))
    (tmp_path / "other").write_bytes(DeterministicEmbedder(4096).embed("cat").tobytes())
    assert traces_in(tmp_path) == expected


def test_a_live_row_is_told_from_leftover_bytes_and_no_lock_is_dropped(tmp_path):
    path = tmp_path / "a.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript('PRAGMA secure_delete = OFF; CREATE TABLE "a""b" (text)')
        database.execute('INSERT INTO "a""b" VALUES (?), (1)', [f"my code is {CANARY}"])
        assert traces_in(tmp_path) == {Trace("text", "a.db", 'a"b')}
        database.executescript('DELETE FROM "a""b" WHERE text != 1; BEGIN EXCLUSIVE')
        assert traces_in(tmp_path) == {Trace("text", "a.db", in_sqlite=True)}
        other = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN EXCLUSIVE')"
        done = subprocess.run([sys.executable, "-c", other, path], capture_output=True, text=True)
        assert "database is locked" in done.stderr
    assert [one.name for one in tmp_path.iterdir()] == ["a.db"]


@pytest.mark.skipif(os.name != "posix", reason="it needs links and pipes")
def test_no_link_is_followed_and_no_pipe_is_opened(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "theirs").write_text(CANARY)
    (ours := tmp_path / "ours").mkdir()
    (ours / "folder").symlink_to(outside)
    (ours / "file").symlink_to(outside / "theirs")
    os.mkfifo(ours / "pipe")
    assert traces_in(ours) == set()


def test_a_search_that_is_cut_short_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(remains, "MOST_BYTES", 1 << 20)
    (bomb := tmp_path / "bomb").write_bytes(gzip.compress(b"x" * (2 << 20)))
    with bomb.open("rb") as file:
        (search := Search(NEEDLES)).files([("bomb", file)], only_tables=False)
    assert search.gaps == ["there is more than 1 MB to search"]
