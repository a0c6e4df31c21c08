"""An engine at a version of the caller's choice: its image, or its package in the cache."""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib import invalidate_caches
from pathlib import Path

from recallcheck.driver.address import redact
from recallcheck.driver.engine import Command, Engine, Images, InProcess, cache
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.runtime.process import python_module

_TAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")  # it also names a folder


def check_version(engine: Engine, version: str, runtime: str = "auto") -> None:
    if engine.container is None and not _has_packages(engine):
        raise InvalidInput(f"{engine.name} comes in no other version")
    if not _TAG.fullmatch(version):
        raise InvalidInput(f"a version is a tag such as 1.4.0; got {version!r}")
    ways = {"container": [False], "embedded": [True]}.get(runtime, [False, True])
    refusals = [why_too_old(engine, version, embedded) for embedded in ways]
    if all(refusals):
        raise InvalidInput("\n".join(dict.fromkeys(map(str, refusals))))


def why_too_old(engine: Engine, version: str, embedded: bool) -> str | None:
    oldest, reason = engine.versions.floor(embedded)
    if oldest is None or not () < _numbers(version) < _numbers(oldest)[: len(_numbers(version))]:
        return None
    how = f" as the package {engine.versions.package}" if embedded else " as an image"
    return (
        f"recallcheck cannot speak to {engine.name} {version}"
        f"{how if engine.versions.oldest_package else ''}{f': {reason}' if reason else ''}; "
        f"the oldest version that it can is {oldest}"
    )


def _numbers(version: str) -> tuple[int, ...]:
    """Empty for a tag such as `latest`."""
    found = re.match(r"v?(\d+(?:\.\d+)*)", version)
    return tuple(map(int, found[1].split("."))) if found else ()


def _has_packages(engine: Engine) -> bool:
    return engine.versions.package is not None or engine.versions.install is not None


def images_at(images: Images, version: str) -> Images:
    """A bare number is spelt as the pinned tag is: `v2.6.20`, or `0.8.1-pg18`."""
    repository, _, pinned = images.pinned.rpartition(":")
    number, tag = re.fullmatch(r"v?([\d.]+)", version), version
    if number and (spelling := re.fullmatch(r"(v?)[\d.]+(-.+)?", pinned)):
        tag = spelling[1] + number[1] + (spelling[2] or "")
    is_built = images.local is not None and images.local.endswith(f":{tag.removeprefix('v')}")
    return replace(images, pinned=f"{repository}:{tag}", local=images.local if is_built else None)


def embedded_at(engine: Engine, version: str, after: str | None = None) -> Engine:
    """The engine with this version, now installed, as its embedded runtime.

    `after` is the version whose data it will be given.
    """
    recipe = engine.embedded
    if engine.versions.install is not None:
        return replace(engine, embedded=engine.versions.install(version, after))
    folder = package_at(engine, version)
    if isinstance(recipe, InProcess):
        import_from(folder)
        return engine

    def prepare(data: Path, port: int, password: str) -> Command:
        command = recipe.prepare(data, port, password)
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        return replace(command, env={**command.env, "PYTHONPATH": path})

    return replace(engine, embedded=replace(recipe, prepare=prepare, version=version_in(folder)))


def package_at(engine: Engine, version: str) -> Path:
    """A folder with that version of the engine's package. What it depends on stays as installed."""
    if (package := engine.versions.package) is None:
        raise EngineUnavailable(f"no package has other versions of {engine.name}")
    if refusal := why_too_old(engine, version, embedded=True):
        raise InvalidInput(refusal)
    version = version.removeprefix("v")
    folder = cache() / sys.implementation.cache_tag / f"{package}-{version}"
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            _install(f"{package}=={version}", draft := Path(work, "package"))
            draft.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # or else another run was first
            raise EngineUnavailable(
                f"cannot write under {cache()} ({error.strerror}); set RECALLCHECK_CACHE"
            ) from None
    return folder


def _install(requirement: str, target: Path) -> None:
    options = ["--quiet", "--no-input", "--no-deps", "--only-binary=:all:", f"--target={target}"]
    argv = python_module("pip", "install", *options, requirement)
    # The caller's constraints pin the very package that is wanted in another version.
    variables = os.environ | {"PIP_CONSTRAINT": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    done = subprocess.run(argv, capture_output=True, text=True, errors="replace", env=variables)
    if done.returncode != 0:
        words = redact(done.stderr.strip())
        words = words if len(words) <= 600 else f"...{words[-600:]}"
        raise EngineUnavailable(f"{requirement} could not be installed. pip says: {words}")


def version_in(folder: Path) -> str:
    """As the package spells it, which for `1.4` is `1.4.0`."""
    return next(folder.glob("*.dist-info")).stem.rpartition("-")[2]


def import_from(folder: Path) -> None:
    """For an engine inside its client, which a process can hold in one version only."""
    if str(folder) in sys.path:
        return
    if loaded := [one.name for one in folder.iterdir() if one.name in sys.modules]:
        raise EngineUnavailable(f"{loaded[0]} is already imported in another version")
    sys.path.insert(0, str(folder))
    invalidate_caches()
