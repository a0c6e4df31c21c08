"""Writes the scoreboard of docs/frameworks.md: `nox -s scoreboard -- DIR...`.

The rows of a framework that is in none of the results stay as they are.
"""

import ast
import re
import shlex
import sys
import tomllib
from importlib.metadata import entry_points, version
from pathlib import Path

from recallcheck.results.evidence import Harm
from recallcheck.results.findings import Finding
from recallcheck.results.reading import read_results
from recallcheck.results.run import TargetResult
from recallcheck.results.verdict import JUDGED

_ROOT = Path(__file__).parents[1]
_PAGE, _SCRIPTS = _ROOT / "docs" / "frameworks.md", _ROOT / "examples" / "frameworks"
_PINS = _ROOT / "tests" / "frameworks" / "layers"
_START, _END = "<!-- generated: nox -s scoreboard -->\n", "<!-- end of generated -->\n"


def name_of(target: TargetResult) -> str:
    """As its entry point is named."""
    words = shlex.split(target.repeat)
    if "--framework" not in words:
        sys.exit(f"{target.title} was not run with --framework")
    return ".".join(words[words.index(f) + 1] for f in ("--framework", "--on") if f in words)


def _table(rows: list[list[str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *sorted(rows[1:], key=lambda row: row[0].strip("`"))]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _rows_in(table: str) -> list[list[str]]:
    return [line.split(" | ") for line in re.findall(r"^\| (`.*) \|$", table, re.M)]


def _packages(name: str) -> str:
    """A layer has an environment of its own, so its versions are those pinned for that."""
    packages = entry_points(group="recallcheck.frameworks")[name].load().packages
    if (pins := _PINS / f"{name}.txt").exists():
        versions = dict(re.findall(r"^(\S+)==(\S+)", pins.read_text(), re.M))
    else:
        versions = {package: version(package) for package in packages}
    return ", ".join(f"`{package}` {versions[package]}" for package in packages)


def _engine(name: str, target: TargetResult) -> str:
    if (_PINS / f"{name}.txt").exists():
        return "its own default"
    return target.title if "." in name else "no engine"


def _harm_row(name: str, finding: Finding) -> list[str]:
    """A harm is never published on the suite's word alone."""
    confirmed = tomllib.loads((_SCRIPTS / "confirmed.toml").read_text()).get(name, {})
    shown = [check for check in finding.checks if check.id in confirmed]
    if not any(check.harm is finding.harm for check in shown):
        sys.exit(f"{name}: confirmed.toml names no script for {finding.example.id}")
    links: dict[str, str] = {}
    # CI runs a row's first check, unless that is a sequence.
    for check in sorted(shown, key=lambda c: (c.harm is not finding.harm, "sequences." in c.id)):
        script = confirmed[check.id]
        title = str(ast.get_docstring(ast.parse((_SCRIPTS / script).read_text()))).splitlines()[0]
        links.setdefault(f"[{title}](../examples/frameworks/{script})", f"`{check.id}`")
    return [f"`{name}`", finding.harm, "<br>".join(links), "<br>".join(links.values())]


def scoreboard(targets: list[TargetResult], before: str = "") -> str:
    stores: dict[str, TargetResult] = {}
    for target in targets:  # of two verdicts on a check, the later stands
        first = stores.setdefault(name_of(target), target)
        first.checks = list({check.id: check for check in first.checks + target.checks}.values())
    counts = [["framework.engine", "packages", "on", "judged", *Harm]]
    harms = [["framework.engine", "harm", "what happens, as a script", "check"]]
    for rows, table in zip((counts, harms), before.strip().split("\n\n"), strict=False):
        rows += [row for row in _rows_in(table) if row[0].strip("`") not in stores]
    for name, target in stores.items():
        if target.error or any(check.outcome == "error" for check in target.checks):
            sys.exit(f"{name} has checks that could not be judged")
        findings = target.findings
        counts.append(
            [
                f"`{name}`",
                _packages(name),
                _engine(name, target),
                str(sum(check.outcome in JUDGED for check in target.checks)),
                *(str(sum(finding.harm is harm for finding in findings)) for harm in Harm),
            ]
        )
        harms += [_harm_row(name, one) for one in findings if one.harm.gates]
    return f"{_table(counts)}\n{_table(harms)}"


if __name__ == "__main__":
    runs = [read_results(Path(folder) / "results.json") for folder in sys.argv[1:]]
    if not runs:
        sys.exit("Name the folders of one or more runs of `recallcheck run --framework`.")
    before, _, rest = _PAGE.read_text(encoding="utf-8").partition(_START)
    old, _, after = rest.partition(_END)
    board = scoreboard([target for run in runs for target in run.targets], old)
    _PAGE.write_text(f"{before}{_START}\n{board}\n{_END}{after}", "utf-8")
