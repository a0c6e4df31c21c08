"""The locks that keep handles apart where the engine cannot."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from recallcheck import EngineUnavailable
from recallcheck.stores import file_system
from recallcheck.stores.turns import Turns

NAME = "recallcheck_n_turns"
KILLED = f"""
import os, signal
from recallcheck.stores.turns import Turns
with Turns({NAME!r}).editing(b"ann"):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(autouse=True)
def locks(tmp_path, monkeypatch):
    monkeypatch.setenv("RECALLCHECK_HOME", str(tmp_path))
    return tmp_path / "locks"


def test_writes_run_together_and_an_edit_alone(locks, monkeypatch):
    monkeypatch.setattr(file_system, "LOCK_SECONDS", 0)
    with Turns(NAME).writing([b"ann"]):
        with Turns(NAME).writing([b"ann", b"bob"]):
            pass
        with Turns(NAME).editing(b"bob"), Turns("recallcheck_n_other").editing(b"ann"):
            pass
        with pytest.raises(EngineUnavailable, match="locked"), Turns(NAME).editing(b"ann"):
            pass
    assert list(locks.iterdir()) == []


def test_a_killed_holder_leaves_no_lock_and_no_file(locks):
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert list(locks.iterdir())
    turns = Turns(NAME)
    assert list(locks.iterdir()) == []
    with turns.editing(b"ann"):
        pass


def test_overlapping_writes_neither_starve_an_edit_nor_run_beside_it(monkeypatch):
    monkeypatch.setattr(file_system, "LOCK_SECONDS", 20)
    done, writing = threading.Event(), set()

    def write(number):
        turns = Turns(NAME)
        while not done.is_set():
            with turns.writing([b"ann"]):
                writing.add(number)
                time.sleep(0.005)
                writing.remove(number)

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, number) for number in range(4)]
        try:
            for _ in range(20):
                with Turns(NAME).editing(b"ann"):
                    time.sleep(0.002)
                    assert not writing
        finally:
            done.set()
    assert [writer.result() for writer in writers] == [None] * 4
