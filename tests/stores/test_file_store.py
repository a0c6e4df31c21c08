"""The `file` fake: what it keeps, what it erases, and how it meets crashes and damage."""

import errno
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from recallcheck import (
    DeterministicEmbedder,
    EngineUnavailable,
    InvalidInput,
    ManualClock,
    Memory,
    open_store,
)
from recallcheck.stores import file_system

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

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


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RECALLCHECK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data" / "memories.db"


def opened(path, name="x", dim=4, clock=None):
    return open_store("file", url=path, name=name, embedder=DeterministicEmbedder(dim), clock=clock)


def note(memory_id, content="a note", user_id="ann"):
    return Memory(memory_id=memory_id, user_id=user_id, content=content)


def ids(store, user_id="ann"):
    return sorted(memory.memory_id for memory in store.recall_page(user_id, 1, 100_000))


def filled(path, *memories):
    with opened(path) as store:
        for memory in memories or [note("m1"), note("m2")]:
            store.insert_batch([memory])
    return path.read_bytes()


def names(path):
    return sorted(entry.name for entry in path.parent.iterdir())


def start(path, script, *arguments):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + script, path, *map(str, arguments)])


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :]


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


HARMLESS = {
    "a newline appended": lambda data: data + b"\n",
    "blank lines appended": lambda data: data + b"\r\n \r\n",
    "saved with CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "saved with a BOM": lambda data: b"\xef\xbb\xbf" + data,
    "all three": lambda data: b"\xef\xbb\xbf" + (data + b"\n").replace(b"\n", b"\r\n"),
}
# These cannot be undone, but spare the entries.
MANGLED = {
    "any line end made CRLF": lambda data: re.sub(rb"\r\n?|\n", b"\r\n", data),
    "any line end made CR": lambda data: re.sub(rb"\r\n?|\n", b"\r", data),
    "NULs made spaces": lambda data: data.replace(b"\0", b" "),
    "a line inserted": lambda data: data.replace(b"\n", b"\n# mine\n", 1),
    "the header lost": lambda data: data[52:],
}


def everything(path):
    with opened(path) as store, opened(path, "y") as other:
        return store.recall_page("ann", 1, 999), other.get("bob", "k"), other.keys("bob")


@pytest.fixture
def committed(path):
    """Enough records for every byte value to occur in their tables."""
    with opened(path) as store, opened(path, "y") as other:
        store.insert_batch(note(f"m{n}", 'é ["x"]\r\n}' + "a" * n) for n in range(300))
        store.forget("ann", ["m7"])
        for turn in range(3):
            other.save("bob", "k", {"turn": [turn]})
    return everything(path)


class TestRecovery:
    @pytest.mark.parametrize("kind", HARMLESS)
    def test_what_an_editor_adds_loses_nothing_and_leaves_no_copy(self, path, committed, kind):
        with opened(path) as store:
            path.write_bytes(HARMLESS[kind](path.read_bytes()))
            assert store.recall_page("ann", 1, 999) == committed[0]
            store.save("ann", "k", 1)
        path.write_bytes(HARMLESS[kind](path.read_bytes()))
        assert everything(path) == committed
        assert names(path) == [path.name]

    @pytest.mark.parametrize("kind", MANGLED)
    def test_a_mangled_file_is_kept_aside_and_its_entries_go_on(self, path, committed, kind):
        path.write_bytes(damaged := MANGLED[kind](path.read_bytes()))
        with pytest.warns(UserWarning, match="is damaged.*the 302 entries"):
            assert everything(path) == committed
        assert everything(path) == committed
        assert Path(f"{path}.damaged-1").read_bytes() == damaged

    def test_appended_text_is_set_aside_by_the_next_write(self, path, committed):
        path.write_bytes(path.read_bytes() + b"\nmy own line")
        assert everything(path) == committed
        with opened(path) as store, pytest.warns(UserWarning, match="appended"):
            store.save("ann", "k", 1)
        assert everything(path) == committed
        assert Path(f"{path}.damaged-1").read_bytes() == b"\nmy own line"

    def test_a_flipped_byte_or_a_cut_loses_only_what_it_hits(self, path):
        memories = [note("m1", "first"), note("m2", "second"), note("m3", "third")]
        data = filled(path, note("m1", "replaced"), *memories)
        label_end = data.index(b'"cosine"}') + 9
        ends = [data.index(b"{}}", data.index(m.content.encode())) + 3 for m in memories]
        with opened(path) as store:

            def left_of(damaged):
                path.write_bytes(damaged)
                with pytest.warns(UserWarning, match="is damaged"):
                    left = store.recall_page("ann", 1, 9, "asc")
                Path(f"{path}.damaged-1").unlink()
                filled(path, note("m0", user_id="bob"))
                return left

            for at in range(len(data)):
                assert left_of(data[:at]) == memories[: sum(end <= at for end in ends)]
                left = left_of(flipped(data, at))
                assert all(memory in memories for memory in left)
                assert len(left) >= 2 or at < label_end


DAMAGE = {
    "garbage": lambda data: b"\xff\x00 not a store",
    "emptied": lambda data: b"",
    "cut in the header": lambda data: data[:25],
}


class TestDamage:
    @pytest.mark.parametrize("kind", DAMAGE)
    def test_at_open(self, path, kind):
        path.write_bytes(damaged := DAMAGE[kind](filled(path)))
        with pytest.warns(UserWarning, match="memories.db.damaged-1"), opened(path) as store:
            assert ids(store) == []
        assert Path(f"{path}.damaged-1").read_bytes() == damaged

    @pytest.mark.parametrize("kind", DAMAGE)
    def test_under_open_handles(self, path, kind):
        with opened(path) as one, opened(path) as other:
            one.insert_batch([note("m1"), note("m2")])
            path.write_bytes(damaged := DAMAGE[kind](path.read_bytes()))
            with pytest.warns(UserWarning, match="is damaged"):
                assert ids(one) == []
            other.insert_batch([note("m3")])
            assert ids(one) == ["m3"]
        assert Path(f"{path}.damaged-1").read_bytes() == damaged
        with pytest.raises(InvalidInput, match="dim=4"), opened(path, dim=8):
            pass

    def test_in_old_records_while_another_handle_appends(self, path):
        filled(path)
        with opened(path) as reader:
            data = filled(path, note("m3"))
            path.write_bytes(flipped(data, data.index(b"a note")))
            with pytest.warns(UserWarning, match="is damaged"):
                assert ids(reader) == ["m2", "m3"]

    def test_an_earlier_damaged_file_is_never_overwritten(self, path):
        filled(path)
        for number in 1, 2, 3:
            path.write_text(f"garbage {number}")
            with pytest.warns(UserWarning, match="is damaged"):
                filled(path)
        kept = [Path(f"{path}.damaged-{number}").read_text() for number in (1, 2, 3)]
        assert kept == ["garbage 1", "garbage 2", "garbage 3"]

    def test_a_warning_made_an_error_leaves_the_handle_working(self, path):
        with opened(path) as store, warnings.catch_warnings(action="error"):
            path.write_text("garbage")
            with pytest.raises(UserWarning):
                store.insert_batch([note("m1")])
            store.insert_batch([note("m2")])
            assert ids(store) == ["m2"]

    def test_an_old_handle_does_not_write_into_another_dimension(self, path):
        with opened(path) as old:
            path.unlink()
            with opened(path, dim=8), pytest.raises(InvalidInput, match="another dim"):
                old.insert_batch([note("m1")])


@pytest.fixture(params=["attributes", "no attributes"])
def any_file_system(request, monkeypatch):
    if request.param == "no attributes":
        monkeypatch.delattr(os, "setxattr", raising=False)
        monkeypatch.delattr(os, "getxattr", raising=False)


@pytest.mark.usefixtures("any_file_system")
class TestWhoseFile:
    @pytest.mark.parametrize(
        ("content", "name"),
        [(b"my notes\n", "x"), (b"my notes\n", None), (b"\xff" * 512, "x"), (b"", "x")],
    )
    def test_one_that_we_did_not_write_is_refused_untouched(self, path, content, name):
        path.write_bytes(content)
        before = path.stat()
        with pytest.raises(InvalidInput, match="not a recallcheck store"), opened(path, name):
            pass
        assert (names(path), path.read_bytes()) == ([path.name], content)
        assert path.stat().st_ctime_ns == before.st_ctime_ns

    def test_so_is_one_that_took_the_place_of_ours(self, path):
        with opened(path) as store:
            (notes := path.with_name("notes")).write_text("mine")
            notes.replace(path)
            with pytest.raises(InvalidInput, match="not a recallcheck store"):
                store.save("ann", "k", 1)
        assert path.read_text() == "mine"

    def test_so_is_one_that_was_lent_and_given_back(self, path):
        path.touch()
        with opened(path, name=None) as store:
            store.save("ann", "k", 1)
        path.write_text("mine")
        with pytest.raises(InvalidInput, match="not a recallcheck store"), opened(path):
            pass
        assert names(path) == [path.name]

    def test_a_copy_of_ours_is_ours_once_it_was_opened(self, path):
        (copy := path.with_name("copy")).write_bytes(filled(path))
        with opened(copy):
            pass
        copy.write_text("garbage")
        with pytest.warns(UserWarning, match="is damaged"), opened(copy) as store:
            assert ids(store) == []

    def test_one_under_home_is_always_ours(self, home):
        with opened(None) as store:
            store.save("ann", "k", 1)
        [data] = home.rglob("data")
        (other := data.with_name("other")).write_text("garbage")
        other.replace(data)
        with pytest.warns(UserWarning, match="is damaged"), opened(None) as store:
            assert store.keys("ann") == []


def test_the_command_refuses_a_file_that_we_did_not_write(runner, path):
    path.write_text("mine")
    run = runner("--engine", "file", "--url", path, "-k", "own_text")
    assert run.status in (2, 3)
    assert (names(path), path.read_text()) == ([path.name], "mine")
    assert "not a recallcheck store" in run.output


class TestNotDamage:
    @pytest.mark.parametrize("name", ["x", None])
    def test_a_newer_format_is_refused_untouched(self, path, name):
        path.write_bytes(newer := b"recallcheck-file 2\nanything")
        with pytest.raises(InvalidInput, match="has format 2"), opened(path, name):
            pass
        assert (names(path), path.read_bytes()) == ([path.name], newer)

    def test_a_newer_format_under_an_open_handle(self, path):
        with opened(path) as store:
            path.write_bytes(newer := path.read_bytes().replace(b"file 1", b"file 2", 1))
            with pytest.raises(InvalidInput, match="has format 2"):
                store.save("ann", "k", 1)
        assert path.read_bytes() == newer

    def test_an_unreadable_file(self, path, monkeypatch):
        data, real_open = filled(path), Path.open

        def denied(self, *arguments, **keywords):  # root could read it whatever its mode
            if self == path:
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
            return real_open(self, *arguments, **keywords)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", denied)
            with pytest.raises(EngineUnavailable, match="Permission denied"), opened(path):
                pass
        assert (names(path), path.read_bytes()) == ([path.name], data)

    def test_a_pipe(self, path):
        os.mkfifo(path)
        with pytest.raises(InvalidInput, match="not a regular file"), opened(path):
            pass
        assert path.is_fifo()

    def test_a_path_through_a_file(self, path):
        path.write_text("mine")
        with pytest.raises(EngineUnavailable, match="Not a directory"), opened(path / "inner"):
            pass
