"""The `recallcheck` command. It imports the rest only once the arguments are read."""

import gc
import sys
from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from recallcheck.cli.calibrate import calibrate
from recallcheck.cli.checks import checks
from recallcheck.cli.commands import Command, is_usage_error
from recallcheck.cli.compare import compare
from recallcheck.cli.doctor import doctor
from recallcheck.cli.options import (
    RESULTS,
    CallTimeoutOption,
    DisposableOption,
    EngineOption,
    EngineVersionOption,
    FailOnOption,
    ImageOption,
    OnOption,
    OutOption,
    PullOption,
    Runtime,
    RuntimeOption,
    SeedOption,
    StoreCommandOption,
    StoreOption,
    Tier,
    UrlOption,
    View,
    ViewOption,
    gate,
    one_store,
)
from recallcheck.cli.report import report
from recallcheck.cli.up import down, up
from recallcheck.cli.upgrade import upgrade
from recallcheck.hosting.streams import unfailing_output
from recallcheck.model.errors import InvalidInput

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would show local variables, a URL among them
    rich_markup_mode=None,
)

Metric = StrEnum("Metric", ["cosine", "dot", "l2"])


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"recallcheck {version('recallcheck')}")
        raise typer.Exit


@app.callback()
def _commands(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Run one contract for an agent's long-term memory on several vector engines."""


@app.command(cls=Command, epilog="Arguments after -- go to pytest, whose own output is then shown.")
def run(
    context: typer.Context,
    engine: EngineOption = None,
    store: StoreOption = None,
    store_cmd: StoreCommandOption = None,
    service: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Check the MCP or HTTP server of this TOML file."),
    ] = None,
    framework: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check a framework as it is shipped.")
    ] = None,
    on: OnOption = None,
    view: ViewOption = View.both,
    runtime: RuntimeOption = Runtime.auto,
    url: UrlOption = None,
    image: ImageOption = None,
    engine_version: EngineVersionOption = None,
    pull: PullOption = None,
    tier: Annotated[
        Tier, typer.Option(help="smoke is the first part of quick. full adds the slow checks.")
    ] = Tier.quick,
    fail_on: FailOnOption = None,
    disposable: DisposableOption = False,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP,...", help="Fail if a target has none of a group judged."),
    ] = None,
    seed: SeedOption = 0,
    call_timeout: CallTimeoutOption = None,
    jobs: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=32, help="Processes that share your store's checks."),
    ] = 1,
    out: OutOption = RESULTS,
    keyword: Annotated[
        str | None, typer.Option("-k", metavar="EXPR", help="Select checks, as pytest's -k does.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your own baselines, not the shipped ones.")
    ] = None,
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Record this run's drift as known.")
    ] = False,
    strict_baseline: Annotated[
        bool, typer.Option("--strict-baseline", help="Fail on any difference, or with no baseline.")
    ] = False,
    allow_new_version: Annotated[
        bool,
        typer.Option(
            "--allow-new-version",
            help="With --strict-baseline: a version that has no baseline fails on new harm only.",
        ),
    ] = False,
) -> None:
    """Start the engines, run the contract on them and report where they drift."""
    gc.disable()  # imports make no garbage, and each collection would walk them all
    from recallcheck.runner.baselining import BaselineOptions
    from recallcheck.runner.plan import Plan, choose_targets
    from recallcheck.runner.run import run_plan
    from recallcheck.runtime.choice import ServerOptions
    from recallcheck.runtime.registry import find_framework

    gc.freeze()
    gc.enable()
    store, is_command = one_store(store, store_cmd)
    server_options = ServerOptions(
        runtime.value, url, image, pull.value if pull else None, engine_version, disposable
    )
    if is_service := service is not None:
        if store is not None or framework is not None:
            raise InvalidInput("--service cannot go with --store, --store-cmd or --framework")
        store = service
    if framework is not None:
        if store is not None:
            raise InvalidInput("--framework is a store of its own, so it cannot go with --store")
        store = find_framework(framework, on)
    plan = Plan(
        targets=choose_targets(
            engine or [], view.value, store, on, server_options, is_command, is_service
        ),
        store=store,
        is_command=is_command,
        is_service=is_service,
        framework=framework,
        server_options=server_options,
        call_timeout=call_timeout,
        tier=tier.value,
        fail_on=gate(fail_on, store),
        seed=seed,
        keyword=keyword,
        pytest_arguments=list(context.obj),
        jobs=jobs,
    )
    groups = [name.strip() for names in require or () for name in names.split(",")]
    baselines = BaselineOptions(baseline, update_baseline, strict_baseline, allow_new_version)
    raise typer.Exit(run_plan(plan, groups, out, baselines))


@app.command(
    cls=Command,
    epilog="Exit status: 0 no divergence, 1 divergence or drift, 2 a wrong call, 3 could not run.",
)
def fuzz(
    context: typer.Context,
    engine: EngineOption = None,
    store: StoreOption = None,
    store_cmd: StoreCommandOption = None,
    on: OnOption = None,
    view: ViewOption = View.normalized,
    runtime: RuntimeOption = Runtime.auto,
    url: UrlOption = None,
    image: ImageOption = None,
    pull: PullOption = None,
    metric: Annotated[
        Metric | None, typer.Option(help="Default: each that the target has.")
    ] = None,
    examples: Annotated[
        int, typer.Option(metavar="N", min=1, help="Fresh stores to try, for each target.")
    ] = 25,
    steps: Annotated[
        int, typer.Option(metavar="N", min=1, help="The most steps on one store.")
    ] = 20,
    seed: SeedOption = 0,
    call_timeout: CallTimeoutOption = None,
    out: OutOption = RESULTS,
    fail_on: FailOnOption = None,
    disposable: DisposableOption = False,
) -> None:
    """Make random calls, and write any divergence from the reference as a short script."""
    from recallcheck.fuzz.command import fuzz_targets
    from recallcheck.fuzz.search import Effort
    from recallcheck.hosting.command import named_store
    from recallcheck.runner.plan import choose_targets
    from recallcheck.runtime.choice import ServerOptions

    if context.obj:
        raise InvalidInput("fuzz runs no pytest, so it takes no arguments after --")
    store, is_command = one_store(store, store_cmd)
    server_options = ServerOptions(
        runtime.value, url, image, pull.value if pull else None, disposable=disposable
    )
    targets = choose_targets(engine or [], view.value, store, on, server_options, is_command)
    own = None if store is None else named_store(store, is_command)
    only = metric.value if metric else None
    effort = Effort(seed, examples, steps)
    gating = gate(fail_on, store)
    raise typer.Exit(
        fuzz_targets(targets, own, server_options, only, effort, out, call_timeout, gating)
    )


for _command in checks, upgrade, compare, calibrate, report, up, down, doctor:
    app.command(cls=Command)(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Given `arguments` it runs inside another program, whose process is not ours to fork."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    with unfailing_output():
        status = _dispatch(words, may_fork=arguments is None)
    sys.exit(status)


def _dispatch(words: list[str], may_fork: bool) -> int:
    cut = words.index("--") if "--" in words else len(words)
    ours, command = words[:cut], partial(_status_of, words[:cut], words[cut + 1 :])
    if sys.platform == "win32" and ours and {"report", "--help", "--version"}.isdisjoint(ours):
        print("error: recallcheck does not run on native Windows; use WSL 2", file=sys.stderr)
        return 3
    has_store = any(word.startswith("--store") for word in ours)
    # `run` has workers
    if may_fork and has_store and ours[0] in ("compare", "fuzz", "upgrade"):
        from recallcheck.runner.supervision import supervised

        return supervised(command, [word.removeprefix("--url=") for word in ours if "://" in word])
    return command()


def _status_of(ours: list[str], for_pytest: list[str]) -> int:
    try:
        return app(ours, "recallcheck", obj=for_pytest, standalone_mode=False) or 0
    except InvalidInput as error:
        words = str(error)
    except Exception as error:
        # A usage error quotes the arguments, and a misplaced URL may be one of them.
        if not is_usage_error(error):
            raise
        words = error.format_message()  # type: ignore[attr-defined]
        if "extra argument" in words and any(word.startswith("--store-cmd") for word in ours):
            words = "there are extra arguments; give --store-cmd its whole command in quotes"
    from recallcheck.driver.address import redact  # its package loads numpy, which --help spares

    print(f"error: {redact(words)}".rstrip(), file=sys.stderr)
    return 2
