"""A store's own files, spoilt between a close and an open, and then put back.

A store may lose the record that was hit, as a log does with a torn end. It may not take a file that
it cannot read for an empty one.
"""

import gc
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from recallcheck.hosting.host import UnusableStore
from recallcheck.model.canaries import Fact, canaries_in
from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Memory
from recallcheck.oracle.doubts import ask, question, texts_in
from recallcheck.oracle.recall import remember
from recallcheck.oracle.scene import Scene, expectation_with_writes
from recallcheck.oracle.steps import Moot, StoreRaised, Violation
from recallcheck.results.evidence import Anomaly

__tracebackhide__ = True

DAMAGES: dict[str, Callable[[bytes], bytes]] = {
    "cut": lambda data: data[:-3],
    "garbled": lambda data: b"\xfe" * 4 + data[4:],
}
_MOST_FILES, _MOST_BYTES = 3, 64 * 2**20


def files_of(scene: Scene) -> list[Path]:
    """Closes the store. Those that hold its texts come first, and then the largest."""
    scene.close_all()
    folder = scene.env.directory.resolve()
    found = [scene.env.directory, *folder.rglob("*")]
    if any(one.is_symlink() or (one.is_file() and one.stat().st_nlink > 1) for one in found):
        raise Unsupported("env.directory is or holds a link, which may lead to real data")
    if not all(one.is_file() or one.is_dir() for one in found):
        raise Unsupported("env.directory holds a socket or a pipe, which cannot be put back")
    sizes = {one: one.stat().st_size for one in found if one.is_file()}
    if not any(sizes.values()) or sum(sizes.values()) > _MOST_BYTES:
        raise Unsupported("the store keeps no small files in env.directory")
    if _is_in_use(folder):
        gc.collect()  # a factory that raised may have left a connection behind
        if _is_in_use(folder):
            raise Unsupported("the store keeps its files open after `close`")
    ranked = sorted(sizes, key=lambda one: (-len(_canaries(one)), -sizes[one], one))
    return [one for one in ranked if sizes[one] > 8][:_MOST_FILES]


def _is_in_use(folder: Path) -> bool:
    for process in psutil.Process(), *psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(Path(one.path).is_relative_to(folder) for one in process.open_files()):
                return True
    return False


def _canaries(file: Path) -> set[str]:
    return set(canaries_in(file.read_bytes().decode("latin-1")))


@contextmanager
def _put_back(scene: Scene) -> Iterator[None]:
    folder, reference = scene.env.directory, copy(scene.reference)
    with TemporaryDirectory(prefix="recallcheck-") as saved:
        shutil.copytree(folder, saved, dirs_exist_ok=True)
        try:
            yield
        finally:
            with suppress(Exception):
                scene.close_all()
            for one in folder.iterdir():
                shutil.rmtree(one) if one.is_dir() and not one.is_symlink() else one.unlink()
            shutil.copytree(saved, folder, dirs_exist_ok=True)
            scene.reference = reference
            scene.store = scene.second_handle()


@expectation_with_writes
def expect_damage_to_show(scene: Scene, file: int, how: str, user: str | None = None) -> None:
    """`file` is its place among `files_of`."""
    live = list(scene.reference.memories(user or scene.user).values())
    if file >= len(files := files_of(scene)) or len(live) < 4:
        scene.store = scene.second_handle()
        raise Moot("there is no such file, or too little in it")
    with _put_back(scene):
        files[file].write_bytes(DAMAGES[how](files[file].read_bytes()))
        with suppress(UnusableStore, StoreRaised):  # either way it has said so
            _judge(
                scene, live, f"a file{files[file].suffix and f' ({files[file].suffix})'} is {how}"
            )


def _judge(scene: Scene, live: list[Memory], after: str) -> None:
    readable = _readable(scene)
    scene.store = scene.second_handle()
    user, lost = live[0].user_id, list[Memory]()
    for memory in live:
        call = question(scene, user, memory)
        lost += [] if memory.content in texts_in(scene, call, ask(scene, call)) else [memory]
    if len(lost) <= len(live) // 2:
        return
    detail = f"after {after}, {len(lost)} of {len(live)} memories are gone with no error"
    silent = scene.violation(Anomaly.SILENT_OUTAGE, detail, "an error, or the memories", "nothing")
    with suppress(Violation):
        remember(scene, user, Fact.drawn(scene.rng).sentence)
    scene.close_all()
    theirs = {one for memory in lost for one in canaries_in(memory.content)}
    if len(theirs & readable - _readable(scene)) <= len(live) // 2:
        raise silent.with_evidence(cause="damage_hidden")
    detail += ", and their texts are then overwritten"
    raise silent.as_anomaly(Anomaly.EMPTIED).with_evidence(
        detail=detail, cause="damage_overwritten"
    )


def _readable(scene: Scene) -> set[str]:
    files = (one for one in scene.env.directory.rglob("*") if one.is_file())
    return {canary for one in files for canary in _canaries(one)}
