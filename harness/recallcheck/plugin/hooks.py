"""Every pytest run on the machine imports this, so it loads the rest only when a test asks."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from recallcheck.model.errors import InvalidInput
from recallcheck.runtime.registry import DEFAULT_ENGINES, find_engine

if TYPE_CHECKING:
    from recallcheck.model.protocol import ScopableStore
    from recallcheck.plugin.engines import ServerHandle


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("recallcheck")
    group.addoption(
        "--recallcheck-engine",
        action="extend",
        type=lambda names: [name.strip() for name in names.split(",")],
        metavar="NAME",
        help="For engine_store and recallcheck_server. Repeatable. "
        f"Default: {', '.join(DEFAULT_ENGINES)}",
    )
    group.addoption(
        "--recallcheck-runtime",
        choices=("auto", "container", "embedded"),
        help="Default: auto, a container if Docker and an image are here",
    )
    group.addoption("--recallcheck-image", metavar="REF", help="For the one --recallcheck-engine")
    group.addoption(
        "--recallcheck-call-timeout",
        type=float,
        metavar="SECONDS",
        help="How long a call to the store of MemoryStoreContract, or make_store, may make no "
        "progress. Default: 300",
    )
    group.addoption(
        "--recallcheck-fail-on",
        choices=("any", "risk", "harm"),
        help="Of MemoryStoreContract. Default: harm, under which the rest is an xfail",
    )
    group.addoption(
        "--recallcheck-disposable",
        action="store_true",
        help="All the data that the store of MemoryStoreContract can reach may be destroyed",
    )
    group.addoption(
        "--recallcheck-tier",
        choices=("smoke", "quick", "full"),
        help="Of MemoryStoreContract. Default: quick; smoke is its first 1,200 calls, and full "
        "adds races, crashes and large data",
    )


def pytest_configure(config: pytest.Config) -> None:
    chosen = list(dict.fromkeys(config.getoption("recallcheck_engine") or ()))
    if config.getoption("recallcheck_image") is not None and len(chosen) != 1:
        raise pytest.UsageError("--recallcheck-image needs exactly one --recallcheck-engine")
    seconds = config.getoption("recallcheck_call_timeout")
    if seconds is not None and not 0 < seconds <= 1_000_000:
        raise pytest.UsageError("--recallcheck-call-timeout must be above 0 and at most 1000000")
    if chosen:
        _check_engines(chosen)

    class Engines:
        @pytest.fixture(params=chosen or DEFAULT_ENGINES)
        def recallcheck_engine(self, request: pytest.FixtureRequest) -> str:
            """The name of each chosen engine. Parametrize or override it to choose in code."""
            return str(request.param)

    config.pluginmanager.register(Engines(), "recallcheck-engines")


def _check_engines(names: list[str]) -> None:
    try:
        for name in names:
            find_engine(name)
    except InvalidInput as error:
        raise pytest.UsageError(f"--recallcheck-engine: {error}") from None


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [report for some in terminalreporter.stats.values() for report in some]
    if any(hasattr(report, "recallcheck") for report in reports):
        from recallcheck.plugin.summary import write_summary

        write_summary(terminalreporter, reports)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if hasattr(getattr(item, "cls", None), "make_store"):
        from recallcheck.hosting.secrets import PASSWORDS

        # What a store wrote straight to a file descriptor has passed no other filter.
        report.sections = [(name, PASSWORDS.shown(text)) for name, text in report.sections]
    if call.when == "call" and "recallcheck_outcome" in (pair[0] for pair in item.user_properties):
        from recallcheck.plugin.summary import attach_verdict

        attach_verdict(item, report)
    return report


@pytest.fixture
def memory_store() -> Iterator["ScopableStore"]:
    """An empty `memory` fake."""
    from recallcheck.runtime.open import open_store

    with open_store("memory") as store:
        yield store


@pytest.fixture
def engine_store(
    request: pytest.FixtureRequest, recallcheck_engine: str
) -> Iterator["ScopableStore"]:
    """An empty normalized store on each chosen engine."""
    from recallcheck.plugin.engines import store_on

    yield from store_on(request.config, recallcheck_engine)


@pytest.fixture
def recallcheck_server(
    request: pytest.FixtureRequest, recallcheck_engine: str
) -> Iterator["ServerHandle"]:
    """Each chosen engine, for your own client: url, product, kill(), start() and pause()."""
    from recallcheck.plugin.engines import handle_on

    yield from handle_on(request.config, recallcheck_engine)
