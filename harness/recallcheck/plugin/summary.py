"""The end of a user's pytest run: for each MemoryStoreContract, its findings, then hints."""

import json
import shlex
import signal
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pytest
from rich.text import Text

from recallcheck.plugin.store_contract import JUDGED, suite_of
from recallcheck.report.lead import Lead
from recallcheck.report.terminal import finding_lines, printable, store_lines, verdict_lines
from recallcheck.results.run import MOST_REPEATED, Results, TargetResult
from recallcheck.results.verdict import Verdict

_REPEATED = ("runtime", "tier", "fail_on")


@dataclass
class _Suite(TargetResult):
    tests: dict[str, str] = field(default_factory=dict)  # pytest's name for each check

    def again(self, *check_ids: str) -> str:
        return f"{self.repeat} {shlex.join(self.tests[one] for one in check_ids[:MOST_REPEATED])}"


def attach_verdict(item: pytest.Item, report: pytest.TestReport) -> None:
    """As text on the report, it travels back from an xdist worker."""
    if JUDGED in item.stash:
        judge, verdict = item.stash[JUDGED]
        judged = {"suite": suite_of(item), "store": judge.summary(), "verdict": asdict(verdict)}
        vars(report)["recallcheck"] = json.dumps(judged)


def write_summary(terminal: pytest.TerminalReporter, reports: Sequence[Any]) -> None:
    config, suites = terminal.config, dict[str, _Suite]()
    given = {name: config.getoption(f"recallcheck_{name}", None) for name in _REPEATED}
    options = [
        f"--recallcheck-{name.replace('_', '-')}={one}" for name, one in given.items() if one
    ]
    if config.getoption("recallcheck_disposable", False):
        options.append("--recallcheck-disposable")
    for report in filter(lambda report: hasattr(report, "recallcheck"), reports):
        judged = json.loads(report.recallcheck)
        suite = suites.setdefault(judged["suite"], _Suite("custom", "custom"))
        suite.store = (suite.store or {}) | judged["store"]
        suite.repeat = shlex.join(["pytest", *options])
        suite.checks.append(verdict := Verdict(**judged["verdict"]))
        suite.tests[verdict.id] = str(config.cwd_relative_nodeid(report.nodeid))
    fail_on = config.getoption("recallcheck_fail_on", None) or "harm"
    tier = config.getoption("recallcheck_tier", None)
    status = getattr(config.pluginmanager.get_plugin("session"), "exitstatus", None)
    stopped_by = signal.SIGINT if status == pytest.ExitCode.INTERRUPTED else None
    for name, suite in suites.items():
        terminal.section(printable(f"recallcheck: {name}"))
        results = Results(tier=tier, targets=[suite], signal=stopped_by, fail_on=fail_on)
        lead = Lead(results, "--recallcheck-")
        findings = [*verdict_lines(lead), *finding_lines(lead)]
        for line in *findings, Text(), *store_lines(suite):
            terminal.line(line.plain)
