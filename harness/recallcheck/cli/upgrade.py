"""`recallcheck upgrade`: its arguments."""

from typing import Annotated

import typer

from recallcheck.cli.options import (
    RESULTS,
    CallTimeoutOption,
    DisposableOption,
    FailOnOption,
    OutOption,
    PullOption,
    Runtime,
    RuntimeOption,
    SeedOption,
    StoreCommandOption,
    StoreOption,
    gate,
    one_store,
)
from recallcheck.model.errors import InvalidInput


def upgrade(
    context: typer.Context,
    engine: Annotated[str, typer.Option(metavar="NAME", help="The engine to upgrade.")],
    old: Annotated[str, typer.Option("--from", metavar="TAG", help="The version that writes.")],
    new: Annotated[str, typer.Option("--to", metavar="TAG", help="The one that gets its data.")],
    store: StoreOption = None,
    store_cmd: StoreCommandOption = None,
    runtime: RuntimeOption = Runtime.auto,
    pull: PullOption = None,
    fail_on: FailOnOption = None,
    disposable: DisposableOption = False,
    seed: SeedOption = 0,
    call_timeout: CallTimeoutOption = None,
    out: OutOption = RESULTS,
) -> None:
    """Write with one version of an engine, start another on the same data, and judge it."""
    from recallcheck.runtime.choice import ServerOptions
    from recallcheck.upgrade.command import Upgrade, check_upgrade

    if context.obj:
        raise InvalidInput("upgrade runs no pytest, so it takes no arguments after --")
    options = ServerOptions(runtime.value, pull=pull.value if pull else None, disposable=disposable)
    store, is_command = one_store(store, store_cmd)
    gating = gate(fail_on, store)
    asked = Upgrade(engine, old, new, options, store, is_command, call_timeout, seed, gating)
    raise typer.Exit(check_upgrade(asked, out))
