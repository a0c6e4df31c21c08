"""A server as a child process, known by the pid and start time in its lease."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from recallcheck.driver.engine import ProcessRecipe
from recallcheck.model.errors import EngineUnavailable
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.signals import uninterrupted

_STOP_SECONDS = 20
_TAIL_BYTES = 8192


def python_module(name: str, *arguments: str) -> list[str]:
    """The command for a child. With -P, a user's `chromadb.py` is not taken for the client."""
    return [sys.executable, "-P", "-m", name, *arguments]


def find_process(pid: int, started: float) -> psutil.Process | None:
    """The process, unless it has ended or its pid now belongs to another."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if abs(_age_at_start(process) - started) < 1 and _alive(process):
            return process
    return None


def identity(pid: int) -> tuple[int, float]:
    return pid, _age_at_start(psutil.Process(pid))


def _age_at_start(process: psutil.Process) -> float:
    # Linux counts from boot, and derives both of these from a wall clock that may be set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def _alive(process: psutil.Process) -> bool:
    try:
        # A killed process shows as a zombie while its other threads still hold files and ports.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def _family(lease: Lease) -> list[psutil.Process]:
    record = lease.read().get("process")
    # After a reboot another process may have the same pid and age.
    if record is None or record["boot"] != _boot_id():
        return []
    if (server := find_process(record["pid"], record["started"])) is not None:
        with suppress(psutil.NoSuchProcess):
            return [server, *server.children(recursive=True)]
    return []


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() if psutil.LINUX else ""


def _wait(family: list[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _to_each(family: list[psutil.Process], action: str) -> None:
    for process in family:
        with suppress(psutil.NoSuchProcess):
            getattr(process, action)()


def ending(status: int) -> str:
    """How a process ended, from its exit code."""
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"ended with status {status}"


def record_process(lease: Lease, pid: int, stop_signal: int) -> None:
    record = {"pid": pid, "started": identity(pid)[1], "boot": _boot_id()}
    lease.record(process=record | {"stop_signal": int(stop_signal)})


def stop_process(lease: Lease) -> None:
    """Shut down the lease's process, if it has one, by force if it takes too long."""
    if family := _family(lease):
        _to_each(family, "resume")
        with suppress(psutil.NoSuchProcess):
            family[0].send_signal(lease.read()["process"]["stop_signal"])
        _wait(family, _STOP_SECONDS)
        _to_each(family, "kill")
        _wait(family, _STOP_SECONDS)


class ProcessHost:
    def __init__(self, recipe: ProcessRecipe, lease: Lease, port: int, password: str) -> None:
        self._recipe, self._lease, self._port, self._password = recipe, lease, port, password
        self._log = lease.directory / "server.log"

    def launch(self) -> None:
        data = self._lease.directory / "data"
        data.mkdir(exist_ok=True)
        command = self._recipe.prepare(data, self._port, self._password)
        with self._log.open("wb") as log, uninterrupted():
            try:
                # In a session of its own, Ctrl-C reaches us alone and we stop it in order.
                child = subprocess.Popen(
                    command.argv,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    **command.popen_options(),
                )
            except OSError as error:
                raise EngineUnavailable(f"{command.argv[0]} could not be run: {error}") from None
            record_process(self._lease, child.pid, self._recipe.stop_signal)
        threading.Thread(target=child.wait, daemon=True).start()  # reaps it, whoever ends it

    def stop(self) -> None:
        stop_process(self._lease)

    discard = stop

    def instance(self) -> str:
        return str(self._lease.read()["process"])

    def kill(self) -> None:
        self.pause()  # so that it forks nothing between the listing and the kill
        family = _family(self._lease)
        _to_each(family, "kill")
        _wait(family, _STOP_SECONDS)

    def pause(self) -> None:
        _to_each(_family(self._lease), "suspend")

    def resume(self) -> None:
        _to_each(_family(self._lease), "resume")

    def running(self) -> bool:
        return bool(_family(self._lease))

    def log_tail(self) -> str:
        return self._log.read_bytes()[-_TAIL_BYTES:].decode(errors="replace")


def bypass_proxy(*hosts: str) -> None:
    """For this process and its children: no proxy can reach a server on this machine."""
    exceptions = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "").split(",")
    names = dict.fromkeys([*exceptions, "127.0.0.1", "localhost", *hosts])
    os.environ["no_proxy"] = ",".join(filter(None, names))
