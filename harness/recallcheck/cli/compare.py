"""The arguments of `recallcheck compare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from recallcheck.cli.options import (
    COMPARISON,
    CallTimeoutOption,
    DisposableOption,
    OutOption,
    PullOption,
    Runtime,
    RuntimeOption,
)
from recallcheck.model.errors import InvalidInput

FailOn = StrEnum("FailOn", ["lost", "any"])

_MOST_HITS = 1000


def compare(
    context: typer.Context,
    memories: Annotated[
        Path, typer.Argument(metavar="MEMORIES", help="JSON Lines, JSON, CSV, TSV or Parquet.")
    ],
    queries: Annotated[Path, typer.Option(metavar="FILE", help="The searches to replay.")],
    engine: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[:SETTINGS]", help="Repeatable: NAME:metric=l2,threshold=0.5"),
    ] = None,
    store: Annotated[
        list[str] | None,
        typer.Option(metavar="FACTORY", help="Repeatable: module:name or file.py:name."),
    ] = None,
    store_cmd: Annotated[
        list[str] | None,
        typer.Option(metavar="COMMAND", help="Repeatable: a store that speaks JSON-RPC."),
    ] = None,
    on: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start this engine for each store.")
    ] = None,
    top_k: Annotated[
        int, typer.Option(metavar="K", min=1, max=_MOST_HITS, help="Hits for each query.")
    ] = 3,
    min_score: Annotated[
        float | None, typer.Option(metavar="S", help="For targets with no threshold of their own.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Embeds the rows that have no vector.")
    ] = None,
    vector: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one to use, of several named vectors.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=COLUMN",
            help="Repeatable, for MEMORIES. records=KEY says where JSON has them.",
        ),
    ] = None,
    query_column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=COLUMN", help="Repeatable, for --queries.")
    ] = None,
    fail_on: Annotated[
        FailOn, typer.Option(help="any also counts gains, order and ties.")
    ] = FailOn.lost,
    max_changed: Annotated[
        str, typer.Option(metavar="PERCENT", help="The share of queries that may fail.")
    ] = "0",
    show_text: Annotated[
        bool, typer.Option("--show-text", help="Put memories' and queries' text in the outputs.")
    ] = False,
    call_timeout: CallTimeoutOption = None,
    disposable: DisposableOption = False,
    runtime: RuntimeOption = Runtime.auto,
    pull: PullOption = None,
    out: OutOption = COMPARISON,
) -> None:
    """Say whether a move or an upgrade changes what your agent recalls.

    The first target is "before". A lone target is compared with the exact answers.

    Exit status: 0 go, 1 no-go, 2 a wrong call or unreadable input, 3 no verdict.
    """
    from recallcheck.compare.command import run_comparison
    from recallcheck.compare.comparing import Options
    from recallcheck.compare.export import Sources
    from recallcheck.compare.specs import Spec, engine_spec, named_apart, store_spec
    from recallcheck.compare.verdict import Gate
    from recallcheck.model import validation as valid
    from recallcheck.runtime.choice import ServerOptions

    if context.obj:
        raise InvalidInput("compare runs no pytest, so it takes no arguments after --")
    if not (engine or store or store_cmd):
        raise InvalidInput(
            "name the targets with --engine, --store or --store-cmd; the first is the one before"
        )
    if on is not None and not (store or store_cmd):
        raise InvalidInput("--on starts an engine for a --store, and there is none")
    if min_score is not None:
        valid.number(min_score, "--min-score")
    options = Options(top_k, min_score, Gate(fail_on.value, _percent(max_changed)), show_text)
    server_options = ServerOptions(
        runtime.value, pull=pull.value if pull else None, disposable=disposable
    )
    by_flag: dict[str, list[Spec]] = {
        "engine": [engine_spec(text, server_options) for text in engine or ()],
        "store": [store_spec(text, on, server_options, call_timeout) for text in store or ()],
        "store_cmd": [
            store_spec(text, on, server_options, call_timeout, True) for text in store_cmd or ()
        ],
    }
    # The context has the options in the order of their first use on the command line.
    specs = named_apart([spec for flag in context.params for spec in by_flag.get(flag, ())])
    sources = Sources(memories, queries, column or (), query_column or (), model, vector)
    raise typer.Exit(run_comparison(sources, specs, options, out))


def _percent(text: str) -> float:
    try:
        if 0 <= (number := float(text.removesuffix("%"))) <= 100:
            return number
    except ValueError:
        pass
    raise InvalidInput(f"--max-changed must be a percentage from 0 to 100; got {text!r:.40}")
