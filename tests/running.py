"""Runs the real `recallcheck` command in a folder and a home of its own."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

ENGINES = ["pgvector", "milvus", "qdrant", "chroma"]
SERVERS = ["pgvector", "milvus", "chroma"]  # Qdrant's embedded runtime is no server
RELEASES = ["ec25153a939f", "40d35ce416ff"]  # as in docs/formats.md
# Plugins that only happen to be installed would double the cost of a short run.
_WITHOUT = [f"-pno:{name}" for name in ("cacheprovider", "faker", "hypothesispytest")]


@dataclass
class Run:
    status: int
    output: str
    results: dict | None

    def checks(self, view=None):
        return {
            check["id"]: check
            for target in self.results["targets"]
            for check in target["checks"]
            if view in (None, target["view"])
        }

    def outcomes(self, view=None):
        return {check_id: check["outcome"] for check_id, check in self.checks(view).items()}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Runner:
    def __init__(self, folder):
        self.folder, self.home, self.python = folder, folder / "home", sys.executable
        self.env = {"RECALLCHECK_HOME": str(self.home), "RECALLCHECK_PULL": "never"}
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.terminate()
            process.wait()

    def start(self, *arguments, command="run", stdin=subprocess.DEVNULL):
        number = len(self._started)
        out, log = self.folder / f"out{number}", self.folder / f"log{number}"
        where = ["--out", str(out)] if command in ("run", "report") else []
        with log.open("w") as file:
            process = subprocess.Popen(
                [self.python, "-P", "-m", "recallcheck", command, *where, *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | self.env,
                stdin=stdin,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.out, process.log = out, log
        self._started.append(process)
        return process

    def finish(self, process):
        status, path = process.wait(600), process.out / "results.json"
        return Run(
            status, process.log.read_text(), json.loads(path.read_text()) if path.exists() else None
        )

    def __call__(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def pytest(self, *arguments):
        """A user's own pytest run in the folder."""
        done = subprocess.run(
            [self.python, "-m", "pytest", *_WITHOUT, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return Run(done.returncode, done.stdout, None)

    def ledgers(self):
        return [json.loads(path.read_text()) for path in self.home.glob("runs/*/ledger.json")]

    def leftovers(self):
        return list(self.home.glob("runs/*"))
