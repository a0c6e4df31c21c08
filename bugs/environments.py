"""Installs one release of a bug's package, and runs the bug's script or route on it."""

import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from bugs.catalog import HERE, Bug
from recallcheck.results.reading import read_results
from recallcheck.results.run import Results, write_whole

ROOT = HERE.parent
_SCRIPT_SECONDS = 600
_NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "False",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "MEM0_TELEMETRY": "False",
}


class NotRun(Exception):
    """An install, a script or a route broke down, which is neither a catch nor a miss."""


class Environments:
    """Bugs with the same package and requirements share a folder, in which uv swaps the release.

    All else in the folder keeps its bytecode, which is most of what a first import costs.
    """

    def __init__(self, cache: Path) -> None:
        self._cache = cache.resolve()
        for folder in "pins", "venvs", "results":
            (self._cache / folder).mkdir(parents=True, exist_ok=True)

    def script_shows_it(self, bug: Bug, release: str) -> bool:
        with (
            self._installed(bug, release) as python,
            tempfile.TemporaryDirectory() as folder,
            _serving(bug.server) as url,
        ):
            done = self._call([python, bug.script, *url], Path(folder), timeout=_SCRIPT_SECONDS)
        # Python exits 1 on any exception too, so a script must also have reached its last line.
        if done.returncode not in (0, 1) or not _last_line(done.stdout).startswith("got "):
            raise NotRun(f"the script broke down on {release}:\n{_tail(done)}")
        return done.returncode == 1

    def run_route(self, bug: Bug, release: str, tier: str, checks: Sequence[str]) -> Results:
        """Bugs that share a release and a route share its results."""
        pins = self._pins(bug, release).read_text()
        whole, part = (
            self._cache / "results" / _digest(pins, bug.route, self._source, tier, *chosen)
            for chosen in ((), checks)
        )
        for out in whole, part:
            if (out / "finished").exists():
                return read_results(out / "results.json")
        selection = ["-k", " or ".join(checks)] if checks else []
        arguments = [*shlex.split(bug.route), "--tier", tier, *selection, "--out", str(part)]
        (part / "results.json").unlink(missing_ok=True)
        with self._installed(bug, release) as python:
            done = self._call([python, "-m", "recallcheck", "run", *arguments], ROOT)
        if not (part / "results.json").exists():
            raise NotRun(f"the route gave no results on {release}:\n{_tail(done)}")
        results = read_results(part / "results.json")
        if results.signal is not None or any(target.error for target in results.targets):
            raise NotRun(f"the route did not finish on {release}:\n{_tail(done)}")
        # An error may be the machine's, and must not stand for a miss in every later run.
        if all(check.outcome != "error" for target in results.targets for check in target.checks):
            (part / "finished").touch()
        return results

    @cached_property
    def _source(self) -> str:
        """All of ours that a route's results depend on."""
        files = sorted(
            file
            for folder in (ROOT / "harness", ROOT / "adapters", HERE / "stores")
            for file in folder.rglob("*")
            if file.is_file() and "__pycache__" not in file.parts
        )
        return _digest(*((file.relative_to(ROOT), file.read_bytes()) for file in files))

    def _pins(self, bug: Bug, release: str) -> Path:
        wanted = [f"-e {ROOT.as_uri()}", f"{bug.package}=={release}", *bug.requires]
        key = _digest(
            *wanted, bug.exclude_newer, sys.version, (ROOT / "pyproject.toml").read_text()
        )
        if not (pins := self._cache / "pins" / f"{key}.txt").exists():
            options = ["--exclude-newer", bug.exclude_newer, "--no-header", "--no-annotate"]
            command = ["pip", "compile", "-", "--python", sys.executable, *options]
            write_whole(pins, _uv(*command, given="\n".join(wanted)))
        return pins

    @contextmanager
    def _installed(self, bug: Bug, release: str) -> Iterator[Path]:
        venv = self._cache / "venvs" / f"{bug.package}-{_digest(*bug.requires, sys.version)}"
        python = venv / "bin" / "python"
        with FileLock(f"{venv}.lock"):
            if not python.exists():
                _uv("venv", "--clear", "--python", sys.executable, venv)
            _uv("pip", "sync", "--python", python, self._pins(bug, release))
            yield python

    def _call(
        self, command: Sequence[str | Path], folder: Path, timeout: float | None = None
    ) -> subprocess.CompletedProcess[str]:
        with _own_home() as variables:
            variables |= {**_NO_TELEMETRY, "MEM0_DIR": str(self._cache / "mem0")}
            for name in "PYTHONDONTWRITEBYTECODE", "PYTHONPATH":
                variables.pop(name, None)
            try:
                return subprocess.run(
                    command,
                    cwd=folder,
                    env=variables,
                    capture_output=True,
                    text=True,
                    timeout=timeout,
                )
            except subprocess.TimeoutExpired as error:
                raise NotRun(str(error)) from None


@contextmanager
def _own_home() -> Iterator[dict[str, str]]:
    """Variables under which no command finds a server that the user keeps up."""
    with tempfile.TemporaryDirectory() as home:
        Path(home).chmod(0o711)  # under root, Postgres runs as another user
        yield {**os.environ, "RECALLCHECK_HOME": home}


@contextmanager
def _serving(engine: str | None) -> Iterator[list[str]]:
    """An empty server's URL."""
    if engine is None:
        yield []
        return
    with _own_home() as variables:
        command = [sys.executable, "-m", "recallcheck"]
        try:
            said = _output([*command, "up", engine, "--runtime", "embedded"], variables=variables)
            yield [_last_line(said)]
        finally:
            _output([*command, "down", engine], variables=variables)


def _uv(*arguments: str | Path, given: str = "") -> str:
    return _output(["uv", *arguments], given)


def _output(
    command: Sequence[str | Path], given: str = "", variables: Mapping[str, str] | None = None
) -> str:
    try:
        done = subprocess.run(command, input=given, env=variables, capture_output=True, text=True)
    except FileNotFoundError:
        raise NotRun(f"{command[0]} is not installed") from None
    if done.returncode:
        raise NotRun(f"{shlex.join(map(str, command))} failed:\n{_tail(done)}")
    return done.stdout


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _tail(done: subprocess.CompletedProcess[str]) -> str:
    return "\n".join([*done.stdout.splitlines()[-15:], *done.stderr.splitlines()[-15:]])
