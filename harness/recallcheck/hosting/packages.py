"""The installed packages that a user's store is built on, read from what this process imported."""

import inspect
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distributions, requires
from pathlib import Path

from packaging.utils import canonicalize_name

_US = "recallcheck"
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+([\w.]+)", re.MULTILINE)


@dataclass(frozen=True)
class _Package:
    version: str
    modules: set[str]  # those of it that are imported
    needs: set[str]


def packages_of(source: str, before: Collection[str]) -> dict[str, str]:
    """Each name with its version. `before` is the modules that were there before `source` was.

    A package that we had imported, or might have, counts only if the store's own code names it or
    another of its packages requires it.
    """
    files = _imported_files()
    packages = _packages_with(files)
    new = files.keys() - set(before)
    installed = {module for package in packages.values() for module in package.modules}
    own = {module for module in new - installed if not module.startswith(_US)}
    named = {name for module in own | ({source} & files.keys()) for name in _imports(files[module])}
    ours: set[str] = set()
    with suppress(PackageNotFoundError):
        ours = _with_needs(_names(requires(_US) or ()), packages)
    used = [
        name
        for name, package in packages.items()
        if package.modules & named or (package.modules & new and name not in ours)
    ]
    return {name: packages[name].version for name in sorted(_with_needs(used, packages))}


def _imported_files() -> dict[str, str]:
    # A plain getattr would load a lazy module.
    files = {
        name: inspect.getattr_static(module, "__file__", None)
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] not in sys.stdlib_module_names
    }
    return {name: file for name, file in files.items() if isinstance(file, str)}


def _packages_with(files: Mapping[str, str]) -> dict[str, _Package]:
    """`packages_distributions` takes ten times as long, and cannot split a namespace package."""
    module_in = {file: module for module, file in files.items()}
    packages = {}
    for one in distributions():
        with suppress(OSError, ValueError):  # a damaged one must not cost the run its verdict
            folder, lines = one.locate_file(""), (one.read_text("RECORD") or "").splitlines()
            prefix = f"{folder}/"
            paths = {prefix + line.partition(",")[0] for line in lines}
            if modules := {module_in[path] for path in paths & module_in.keys()}:
                head = (one.read_text("METADATA") or "").partition("\n\n")[0]
                [name], [version] = _fields(head, "Name"), _fields(head, "Version")
                needs = _names(_fields(head, "Requires-Dist"))
                packages[str(canonicalize_name(name))] = _Package(version, modules, needs)
    packages.pop(_US, None)
    return packages


def _fields(head: str, name: str) -> list[str]:
    return re.findall(rf"^{name}: (.+)", head, re.MULTILINE)


def _names(requirements: Iterable[str]) -> set[str]:
    plain = (one for one in requirements if "extra" not in one.partition(";")[2])
    return {canonicalize_name(re.split(r"[^\w.-]", one)[0]) for one in plain}


def _imports(file: str) -> list[str]:
    with suppress(OSError):
        return [name.decode() for name in _IMPORT.findall(Path(file).read_bytes())]
    return []


def _with_needs(names: Iterable[str], packages: Mapping[str, _Package]) -> set[str]:
    found: set[str] = set()
    more = packages.keys() & names
    while more:
        found |= more
        more = packages.keys() & {need for name in more for need in packages[name].needs} - found
    return found
