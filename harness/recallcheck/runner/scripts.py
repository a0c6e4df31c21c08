"""Scripts that show a tie or threshold drift on the engine's own client, for a bug report."""

import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import Template

from recallcheck.driver.engine import BareClient
from recallcheck.results.run import Results, TargetResult
from recallcheck.runner.out import Files, clear
from recallcheck.runner.script_cases import CASES, Case
from recallcheck.runtime.registry import find_engine, installed_version

_MARK = "# Written by recallcheck, which it does not need."
_MODULES = ("contextlib", "os", "random", "sys", "tempfile", "uuid")

# Python's own status for an exception is 1, which would make a dead server look like the drift.
_START = """\
sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))
NAME = f"drift_{uuid.uuid4().hex}"
"""
_READ_URL = """\
URL = sys.argv[1] if sys.argv[1:] else os.environ["{variable}"]
"""
_IDS = """\
def ids(hits):
    return [id for id, _ in hits]
"""
_END = """\
results = list(comparisons())
wrong = [(call, expected, got) for call, expected, got in results if got != expected]
for call, expected, got in (wrong or results)[:3]:
    print(f"{call}\\n  expected {expected}\\n  got      {got}")
print(f"{len(wrong)} of {len(results)} differ")
sys.exit(1 if wrong else 0)
"""


def script_files(engines: Iterable[str]) -> Files:
    """All that a run on the native views of these engines may write."""
    products = [product for engine in engines for product in find_engine(engine).bare_clients]
    return _files(_name(product, case) for product in products for case in CASES)


def _files(names: Iterable[str]) -> Files:
    """A script has its own name in its header, so a copy under another name is the user's."""
    return {
        f"scripts/{name}": rf"# .*?#     python {re.escape(name)}\s.*?{re.escape(_MARK)}"
        for name in names
    }


def write_scripts(results: Results, out: Path) -> list[Path]:
    """One script for each kind of native drift. Those of an earlier run are removed."""
    folder = out / "scripts"
    clear(out, _files(path.name for path in folder.glob("*.py") if "*" not in path.name))
    scripts = {
        folder / name: text for target in results.targets for name, text in _scripts_of(target)
    }
    for path, text in scripts.items():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return list(scripts)


def _scripts_of(target: TargetResult) -> Iterator[tuple[str, str]]:
    # In any other view a drift is a store's doing, and the bare client would not show it.
    if target.view != "native" or target.product is None:
        return
    client = find_engine(target.engine).bare_clients.get(target.product)
    drifting = [check.id for check in target.checks if check.outcome == "drift"]
    for case in CASES:
        if client is not None and (checks := list(filter(case.shows, drifting))):
            name = _name(target.product, case)
            yield name, _header(target, client, case, checks, name) + _code(target, client, case)


def _name(product: str, case: Case) -> str:
    return f"{_identifier(product).lower()}_{case.name}.py"


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text)


def _url_variable(target: TargetResult) -> str:
    return f"{_identifier(target.engine).upper()}_URL"


def _header(
    target: TargetResult, client: BareClient, case: Case, checks: list[str], name: str
) -> str:
    versions = [target.client_version]
    versions += [installed_version(package) for package in client.packages[1:]]
    pins = [
        f"{package}=={version}" if version else package
        for package, version in zip(client.packages, versions, strict=True)
    ]
    url = f" {client.example_url}  # or set {_url_variable(target)}" if client.example_url else ""
    lines = [
        target.title + (f", image {target.image}" if target.image else ""),
        f"Expected: {case.rule}.",
        "",
        f"    pip install {shlex.join(pins)}",
        f"    python {name}{url}",
        "",
        "Exits 1 if the results differ from that, 0 if they agree, 2 on an error.",
        *(f"Check: {check}" for check in checks),
    ]
    # A version is the server's own text, and a line break in it would end the comment.
    comments = [re.sub(r"[^ -~]", "?", f"# {line}").rstrip() for line in lines]
    return "\n".join([*comments, _MARK, "", ""])


def _code(target: TargetResult, client: BareClient, case: Case) -> str:
    start = _START + (
        _READ_URL.format(variable=_url_variable(target)) if client.example_url else ""
    )
    engine_part = Template(client.source).substitute(client.metrics[case.metric])
    code = "\n\n".join([f"{start}\n{engine_part}", _IDS, case.source, _END])
    imports = [f"import {module}\n" for module in _MODULES if re.search(rf"\b{module}\.", code)]
    return "".join(imports) + "\n" + code
