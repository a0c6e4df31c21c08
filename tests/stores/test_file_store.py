"""The `file` fake: what it keeps, what it erases, and how it meets crashes."""

import errno
import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from recallcheck import (
    EngineUnavailable,
    InvalidInput,
    ManualClock,
    Memory,
)
from recallcheck.stores import file_system
from stores.file_stores import filled, ids, names, note, opened

pytestmark = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.usefixtures("home")]

PRELUDE = """
import os, signal, sys
from recallcheck import *
opened = open_store("file", url=sys.argv[1], name="x", embedder=DeterministicEmbedder(4))
store = opened.__enter__()
"""

# Dies instead of making the sync whose number is given.
KILLED = """
left, sync = int(sys.argv[2]), os.fsync
def fsync(descriptor):
    global left
    if not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)
    sync(descriptor)
os.fsync = fsync
"""


def start(path, script, *arguments):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + script, path, *map(str, arguments)])


class TestPlace:
    def test_named_data_is_one_private_file_that_reopens(self, path):
        memory = Memory(
            memory_id="é\n\0", user_id="ann", content="a\nb\0\u2028", metadata={"k": [1.5, None]}
        )
        filled(path, memory)
        assert names(path) == [path.name]
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        with opened(str(path)) as store:
            assert store.recall_page("ann", 1, 5) == [memory]

    def test_a_directory_gets_a_file_inside(self, path):
        with opened(path.parent) as store:
            store.save("ann", "k", 1)
        assert names(path) == ["recallcheck.store"]

    def test_missing_directories_are_made(self, path):
        assert filled(path / "a" / "b")

    def test_without_url_a_name_is_kept_under_home(self, home):
        with opened(None) as store:
            store.save("ann", "k", 1)
        with opened(None) as store:
            assert store.load("ann", "k") == 1
        assert len(list(home.rglob("data"))) == 1

    def test_without_name_nothing_is_left(self, path):
        with opened(path, name=None) as store:
            store.insert_batch([note("m1")])
            assert path.is_file()
        assert names(path) == []

    def test_without_name_other_collections_stay(self, path):
        filled(path)
        with opened(path, name=None) as store:
            assert ids(store) == []
            store.insert_batch([note("m3", "passing")])
        assert b"passing" not in path.read_bytes()
        with opened(path) as store:
            assert ids(store) == ["m1", "m2"]

    def test_without_name_the_users_empty_file_is_given_back(self, path):
        path.touch()
        with opened(path, name=None) as store:
            store.insert_batch([note("m1")])
        assert (names(path), path.read_bytes()) == ([path.name], b"")

    def test_a_link_leads_to_the_same_store_and_stays_a_link(self, path):
        link = path.with_name("link")
        link.symlink_to(path)
        filled(link)
        assert link.is_symlink()
        with opened(path) as store:
            assert ids(store) == ["m1", "m2"]

    def test_a_closed_handle_does_not_bring_the_file_back(self, path):
        with opened(path, name=None) as store:
            pass
        with pytest.raises(EngineUnavailable, match="closed"):
            store.save("ann", "k", 1)
        assert names(path) == []

    @pytest.mark.parametrize("url", ["", "postgresql://ann:secret@localhost/db", "a\0b", 7])
    def test_what_is_no_path_is_refused(self, url, path, monkeypatch):
        monkeypatch.chdir(path.parent)
        with pytest.raises(InvalidInput, match="url must be the path"), opened(url):
            pass


class TestHandles:
    def test_each_write_shows_at_once_on_another(self, path):
        with opened(path) as one, opened(path) as other:
            for turn in range(50):
                one.save("ann", "k", turn)
                assert other.load("ann", "k") == turn
                other.delete("ann", "k")
                assert one.get("ann", "k") is None

    def test_the_file_is_compacted_under_an_open_handle(self, path):
        with opened(path) as one, opened(path) as other:
            path.chmod(0o640)
            one.insert_batch([note("m1")])
            for turn in range(40):
                one.save("ann", "k", [turn, "x" * 200_000])
                if turn % 7 == 0:
                    assert other.load("ann", "k")[0] == turn
            assert (other.get("ann", "k").version, ids(other)) == (40, ["m1"])
        assert path.stat().st_size < 2_000_000
        assert stat.S_IMODE(path.stat().st_mode) == 0o640

    def test_a_small_write_does_not_rewrite_the_file(self, path):
        before, inode = filled(path), path.stat().st_ino
        after = filled(path, note("m3"))
        assert (path.stat().st_ino, after[64 : len(before)]) == (inode, before[64:])

    def test_a_backup_that_was_restored_and_written_to_is_read_afresh(self, path):
        filled(path)
        backup = shutil.copy2(path, path.with_name("backup"))
        with opened(path) as store:
            store.insert_batch([note("m3")])
            shutil.copy2(backup, path)
            filled(path, note("m4"), note("m5"))
            assert ids(store) == ["m1", "m2", "m4", "m5"]

    def test_threads_lose_nothing_as_handles_come_and_go(self, path):
        def work(turn):
            with opened(path) as store:
                store.insert_batch([note(f"m{turn:02}")])
                return store.put("ann", "k", turn)

        with ThreadPoolExecutor(8) as pool:
            assert sorted(pool.map(work, range(64))) == list(range(1, 65))
        with opened(path) as store:
            assert ids(store) == [f"m{turn:02}" for turn in range(64)]

    def test_conditional_writes_are_atomic_between_processes(self, path):
        script = """
done = 0
while done < 100:
    entry = store.get("ann", "count") or Entry(0, 0)
    try:
        store.put("ann", "count", entry.value + 1, expected_version=entry.version)
        done += 1
    except ConflictError:
        pass
"""
        workers = [start(path, script) for _ in range(3)]
        assert [worker.wait(120) for worker in workers] == [0, 0, 0]
        with opened(path) as store:
            assert store.load("ann", "count") == 300

    def test_a_lock_that_is_never_freed_is_an_error(self, path, monkeypatch):
        monkeypatch.setattr(file_system, "LOCK_SECONDS", 0)
        with (
            opened(path) as store,
            file_system.locked(path),
            pytest.raises(EngineUnavailable, match="locked"),
        ):
            store.save("ann", "k", 1)


class TestErasing:
    @pytest.mark.parametrize(
        "erase",
        [
            lambda store: (store.forget("secret", ["secret"]), store.delete("secret", "secret")),
            lambda store: store.forget_user("secret"),
        ],
    )
    def test_no_text_id_or_earlier_version_lingers(self, path, erase):
        with opened(path) as store:
            for version in "first secret", "second secret":
                store.insert_batch([note("secret", version, "secret"), note("m1")])
                store.save("secret", "secret", version)
            assert b"second secret" in path.read_bytes()
            erase(store)
            assert b"secret" not in path.read_bytes()
        with opened(path) as store:
            assert ids(store) == ["m1"]

    def test_an_expired_fact_goes_with_any_handles_next_write(self, path):
        clock = ManualClock()
        with opened(path, clock=clock) as store, opened(path, "y", clock=clock) as other_name:
            store.put("ann", "code", "secret", ttl=60)
            other_name.put("ann", "code", "on its own clock", ttl=60)
        clock.advance(60)
        with opened(path, clock=clock) as store:
            store.insert_batch([note("m1", user_id="bob")])
        assert b"secret" not in path.read_bytes()
        assert b"on its own clock" in path.read_bytes()

    def test_repeating_a_killed_forget_finishes_the_erasing(self, path):
        filled(path, note("m1", "secret"), note("m2"))
        assert start(path, KILLED + 'store.forget("ann", ["m1"])', 2).wait(60) == -signal.SIGKILL
        path.with_name(path.name + ".recallcheck-draft").write_text("secret")
        assert b"secret" in path.read_bytes()
        with opened(path) as store:
            assert ids(store) == ["m2"]
            store.forget("ann", ["m1"])
        assert b"secret" not in path.read_bytes()
        assert names(path) == [path.name]


class TestCrashes:
    @pytest.mark.parametrize(("sync", "expected"), [(1, ["m1", "m2"]), (2, ["m1", "m2", "m3"])])
    def test_a_killed_batch_is_whole_or_absent(self, path, sync, expected):
        filled(path)
        batch = "[Memory(memory_id=i, user_id='ann', content='new') for i in ('m2', 'm3')]"
        with opened(path) as store:
            killed = start(path, KILLED + f"store.insert_batch({batch})", sync)
            assert killed.wait(60) == -signal.SIGKILL
            assert ids(store) == expected
            contents = [memory.content for memory in store.recall_page("ann", 1, 9)]
            assert contents.count("new") == (2 if "m3" in expected else 0)

    def test_a_torn_last_write_is_not_damage(self, path):
        before = filled(path)
        record = filled(path, note("m3", "long " * 20))[len(before) :]
        for tail in [bytes(64), *(record[:size] for size in (1, 3, 4, 20, len(record) - 1))]:
            path.write_bytes(before + tail)
            filled(path, note("m4"))
            with opened(path) as store:
                assert ids(store) == ["m1", "m2", "m4"]

    def test_the_file_and_its_directory_are_synced(self, path, monkeypatch):
        synced = []
        monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
        with opened(path) as store:
            assert [status.st_ino for status in synced] == [
                path.stat().st_ino,
                path.parent.stat().st_ino,
            ]
            synced.clear()
            store.save("ann", "k", 1)
            assert [status.st_ino for status in synced] == [path.stat().st_ino] * 2

    def test_a_full_disk_writes_nothing_and_the_handle_recovers(self, path, monkeypatch):
        def full(_):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with opened(path) as store:
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", full)
                with pytest.raises(EngineUnavailable, match="No space left"):
                    store.insert_batch([note("m1"), note("m2")])
            store.insert_batch([note("m3")])
            assert ids(store) == ["m3"]
