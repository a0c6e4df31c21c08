"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from recallcheck.model.errors import InvalidInput

View = StrEnum("View", ["native", "normalized", "both"])
Runtime = StrEnum("Runtime", ["auto", "container", "embedded"])
FailOn = StrEnum("FailOn", ["any", "risk", "harm"])
Tier = StrEnum("Tier", ["smoke", "quick", "full"])
Pull = StrEnum("Pull", ["missing", "never"])

RESULTS = Path("recallcheck-results")
COMPARISON = Path("recallcheck-compare")
REPORT = Path("recallcheck-report")


def _seconds(given: float | None) -> float | None:
    if given is not None and not 0 < given <= 1_000_000:
        raise typer.BadParameter("it must be above 0 and at most 1000000")
    return given


def one_store(store: str | None, store_cmd: str | None) -> tuple[str | None, bool]:
    """What names the user's store, and whether that is a command."""
    if store is not None and store_cmd is not None:
        raise InvalidInput("--store and --store-cmd exclude each other")
    return (store, False) if store_cmd is None else (store_cmd, True)


def gate(fail_on: FailOn | None, store: str | None) -> str:
    """A user's store may keep conventions of its own. Our views are held to ours."""
    if fail_on is not None:
        return fail_on.value
    return "any" if store is None else "harm"


EngineOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Repeatable. Default: {engines}."),
]
StoreOption = Annotated[
    str | None,
    typer.Option(metavar="FACTORY", help="Check your own store: module:name or file.py:name."),
]
StoreCommandOption = Annotated[
    str | None,
    typer.Option(metavar="COMMAND", help="Check a store in any language: it speaks JSON-RPC."),
]
OnOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Start this engine for your store.")
]
ViewOption = Annotated[
    View, typer.Option(help="The engine as it is, or behind the exact protocol.")
]
RuntimeOption = Annotated[
    Runtime, typer.Option(help="auto: a container if Docker and an image are here.")
]
UrlOption = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="Use this running server.")
]
ImageOption = Annotated[str | None, typer.Option(metavar="REF", help="Start this image.")]
EngineVersionOption = Annotated[
    str | None,
    typer.Option(metavar="TAG", help="The vendor's image with this tag, or else its package."),
]
PullOption = Annotated[
    Pull | None, typer.Option(help="Default: RECALLCHECK_PULL, or else missing.")
]
CallTimeoutOption = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        callback=_seconds,
        help="How long a call to your store, or its factory, may make no progress. Default: 300.",
    ),
]
FailOnOption = Annotated[
    FailOn | None,
    typer.Option(
        help="risk: a risk fails too. any: so does a convention. "
        "Default: harm for your store, or else any."
    ),
]
DisposableOption = Annotated[
    bool,
    typer.Option("--disposable", help="All the data that your store can reach may be destroyed."),
]
SeedOption = Annotated[int, typer.Option(metavar="N", help="Seeds all test data.")]
OutOption = Annotated[Path, typer.Option(metavar="DIR", help="Where results go.")]
