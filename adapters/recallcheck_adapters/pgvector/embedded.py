"""Postgres as a child process, for root as for anyone else."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from filelock import FileLock

from recallcheck import EngineUnavailable
from recallcheck.driver import Command, cache, is_root, redact
from recallcheck_adapters.pgvector import install

_NOBODY = (65534, 65534)
_COMPLETE = ".complete"
_CANNOT_EXECUTE = 126  # the shell's exit status


def preparing(version: str, after: str | None) -> Callable[[Path, int, str], Command]:
    """`prepare` for a version such as 0.8.0-pg17, which is installed first.

    Without `-pg`, Postgres has the major of `after`, or else the newest that has this pgvector.
    """
    specs = _specs(version, after)
    _installed(specs)
    return partial(prepare, specs=specs)


def _specs(version: str, after: str | None) -> list[str]:
    if (parts := re.fullmatch(r"v?(\d+\.\d+\.\d+)(?:-pg(\d+))?", version)) is None:
        raise EngineUnavailable("a packaged version looks like 0.8.0, or 0.8.0-pg17")
    if (major := parts[2]) is None and after is not None:
        [record] = _installed(_specs(after, None)).glob("conda-meta/postgresql-[0-9]*.json")
        major = record.name.removeprefix("postgresql-").partition(".")[0]
    return [f"postgresql={major}" if major else "postgresql", f"pgvector={parts[1]}"]


def prepare(data: Path, port: int, password: str, specs: Sequence[str] = install.SPECS) -> Command:
    programs = _installed(specs) / "bin"
    cluster = data / "cluster"
    if not cluster.exists():
        _initialise(programs, cluster, password)
    settings = {
        "listen_addresses": "127.0.0.1",
        "port": port,
        "unix_socket_directories": "",
        "dynamic_shared_memory_type": "mmap",  # in the data folder, so a kill leaves none behind
    }
    options = [f"--{name}={value}" for name, value in settings.items()]
    # No server is running here, but the pid of a killed one may be a zombie's or a stranger's.
    (cluster / "postmaster.pid").unlink(missing_ok=True)
    return _in_cluster(cluster, [str(programs / "postgres"), *options])


def _in_cluster(cluster: Path, argv: list[str]) -> Command:
    if not is_root():
        return Command([*argv, "-D", str(cluster)], cwd=cluster)
    # Postgres refuses to run as root, and no other user may enter root's folders. The child
    # changes folder before it changes user, and reaches its data through that handle.
    if sys.platform != "linux":
        return Command([*argv, "-D", str(cluster)], cwd=cluster, user=_NOBODY)
    # Before 16, Postgres leaves its folder to find its programs, and goes back by the whole path.
    holding = ["/bin/sh", "-c", 'exec 9<. && cd / && exec "$@"', "sh"]
    return Command([*holding, *argv, "-D", "/proc/self/fd/9"], cwd=cluster, user=_NOBODY)


def _initialise(programs: Path, cluster: Path, password: str) -> None:
    draft = cluster.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    if is_root():
        os.chown(draft, *_NOBODY)
    options = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
    command = _in_cluster(draft, [str(programs / "initdb"), *options, "--pwfile=/dev/stdin"])
    with tempfile.TemporaryFile("w+") as password_file:
        print(password, file=password_file, flush=True)
        password_file.seek(0)
        if is_root():
            os.fchown(password_file.fileno(), *_NOBODY)
        _run(command, "initdb failed", password_file)
    draft.rename(cluster)


def _prefix(specs: Sequence[str]) -> Path:
    return cache() / "-".join(specs).replace("=", "-")


def is_cached(specs: Sequence[str] = install.SPECS) -> bool:
    return (_prefix(specs) / _COMPLETE).exists()


def _installed(specs: Sequence[str]) -> Path:
    prefix = _prefix(specs)
    if is_cached(specs):
        return prefix
    try:
        cache().mkdir(parents=True, exist_ok=True)
        if is_root():
            cache().chmod(cache().stat().st_mode | 0o011)
        with FileLock(cache() / "postgres.lock"):
            if not is_cached(specs):
                shutil.rmtree(prefix, ignore_errors=True)
                argv = [sys.executable, "-P", "-m", install.__name__, str(prefix), "--", *specs]
                _run(
                    Command(argv), f"{' with '.join(specs)} could not be installed from conda-forge"
                )
                (prefix / _COMPLETE).touch()
    except OSError as error:
        raise EngineUnavailable(
            f"cannot write under {cache()} ({error.strerror}); set RECALLCHECK_CACHE"
        ) from None
    return prefix


def _run(command: Command, failure: str, stdin: IO[str] | None = None) -> None:
    out_of_reach = EngineUnavailable(
        f"{failure}: Postgres runs as an ordinary user, who cannot run what is in {cache()}; "
        "set RECALLCHECK_CACHE to a folder that everyone may enter"
    )
    try:
        done = subprocess.run(
            command.argv,
            stdin=stdin or subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            **command.popen_options(),
        )
    except PermissionError:
        raise out_of_reach from None
    if done.returncode == _CANNOT_EXECUTE:
        raise out_of_reach
    if done.returncode != 0:
        raise EngineUnavailable(f"{failure}: {redact(done.stderr.strip())[-1000:]}")
