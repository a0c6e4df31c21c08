"""The `file` fake: what it keeps of a damaged file, and which files it leaves alone."""

import errno
import os
import re
import warnings
from pathlib import Path

import pytest

from recallcheck import (
    EngineUnavailable,
    InvalidInput,
)
from stores.file_stores import filled, ids, names, note, opened

pytestmark = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.usefixtures("home")]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :]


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
