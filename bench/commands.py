"""Benchmarks of whole processes."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import psutil

from bench.timing import Pair, in_turns
from recallcheck.runtime.registry import DEFAULT_ENGINES
from recallcheck.runtime.server import Server

_BIN = Path(sys.executable).parent
_PEER = Path(__file__).with_name("peer") / "vector_store_tests.py"
_SLOW = "--store", f"{Path(__file__).with_name('slow_store.py')}:SlowStore"
_LEAKY = "--store", f"{Path(__file__).with_name('slow_store.py')}:SlowLeakyStore"
_ONE_CHECK = "-k", "best_match_comes_first"
_SAMPLE_SECONDS = 0.2


class Failed(Exception):
    """A command did not do what was to be timed."""


@dataclass(frozen=True)
class _Cost:
    seconds: float
    megabytes: float


@contextmanager
def _started(*command: str | Path, **variables: str) -> Iterator[tuple[psutil.Popen, Path]]:
    """With the file that takes its output."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        env = os.environ | variables
        process = psutil.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        try:
            yield process, Path(log.name)
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait()


def _failed(what: str, log: Path) -> Failed:
    return Failed(f"{what}:\n{log.read_text(errors='replace')[-3000:]}")


def _seconds(*command: str | Path, **variables: str) -> float:
    started = time.perf_counter()
    with _started(*command, **variables) as (process, log):
        if process.wait() != 0:
            raise _failed(f"{command[0]} failed", log)
        return time.perf_counter() - started


def _megabytes(root: psutil.Process) -> float:
    """Resident, over the process tree. A container's server is no part of that."""
    total = 0
    with suppress(psutil.Error):
        for process in root, *root.children(recursive=True):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total / 1e6


@cache
def _warm_up(folder: Path, with_engines: bool) -> None:
    """Or the first run in an environment would pay for compiling all that it imports."""
    where = ("--runtime", "embedded") if with_engines else _SLOW
    _seconds(folder / "recallcheck", "run", *where, *_ONE_CHECK)


@cache
def _run(folder: Path, *arguments: str) -> _Cost:
    """`recallcheck run` takes minutes, so all the figures that need the same one share it."""
    _warm_up(folder, "--store" not in arguments)
    started, peak = time.perf_counter(), 0.0
    with _started(folder / "recallcheck", "run", *arguments) as (process, log):
        while process.poll() is None:
            peak = max(peak, _megabytes(process))
            time.sleep(_SAMPLE_SECONDS)
        if process.returncode != 0:
            raise _failed(f"{folder / 'recallcheck'} failed", log)
        return _Cost(time.perf_counter() - started, peak)


def run_time(released: Path, *arguments: str) -> Pair:
    """Here, and in the release whose Python this is."""
    return Pair(_run(_BIN, *arguments).seconds, _run(released.parent, *arguments).seconds)


def run_memory(released: Path, *arguments: str) -> Pair:
    ours, beside = (_run(folder, *arguments).megabytes for folder in (_BIN, released.parent))
    return Pair(ours, beside, "MB")


def slow_store(released: Path, *options: str) -> Pair:
    """Beside the release's quick tier, in one process."""
    return Pair(_run(_BIN, *_SLOW, *options).seconds, _run(released.parent, *_SLOW).seconds)


def first_leak(released: Path) -> Pair:
    """Beside the release's run on the sound store, which lacks only the search for the cause."""
    _warm_up(_BIN, False)
    started = time.perf_counter()
    with _started(_BIN / "recallcheck", "run", *_LEAKY) as (process, log):
        while b"  leak in SlowLeakyStore: " not in log.read_bytes():
            if process.poll() is not None:
                raise _failed("no leak was printed while the run lasted", log)
            time.sleep(0.02)
        seconds = time.perf_counter() - started
    return Pair(seconds, _run(released.parent, *_SLOW).seconds)


def beside_peer(server: Server, tier: str, peer_python: Path) -> Pair:
    engine, url = server.engine.name, server.address.url if server.address else ""
    where = ["--engine", engine, "--view", "normalized", *(["--url", url] if url else [])]
    peer = "-m", "pytest", _PEER, "-c", os.devnull, "-p", "no:cacheprovider", "--asyncio-mode=auto"
    return in_turns(
        lambda: _seconds(_BIN / "recallcheck", "run", *where, "--tier", tier),
        lambda: _seconds(peer_python, *peer, PEER_ENGINE=engine, PEER_URL=url),
        rounds=5,
    )


def parallel() -> Pair:
    in_turn = sum(_run(_BIN, "--engine", name).seconds for name in DEFAULT_ENGINES)
    return Pair(_run(_BIN).seconds, in_turn)


def one_check() -> Pair:
    with tempfile.TemporaryDirectory() as folder:
        (empty := Path(folder, "test_empty.py")).write_text("def test_nothing():\n    pass\n")
        ours = partial(_seconds, _BIN / "recallcheck", RECALLCHECK_HOME=folder)
        ours("up", "pgvector")
        try:
            return in_turns(
                lambda: ours("run", "--engine", "pgvector", *_ONE_CHECK),
                lambda: _seconds(_BIN / "pytest", empty),
                rounds=7,
            )
        finally:
            ours("down", "pgvector")


def start_up() -> Pair:
    return in_turns(
        lambda: _seconds(_BIN / "recallcheck", "--help"),
        lambda: _seconds(_BIN / "pytest", "--version"),
        rounds=15,
    )
