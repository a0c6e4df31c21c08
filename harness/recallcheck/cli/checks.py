"""`recallcheck checks`: each check with its rule, tier and cost."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from recallcheck.cli.options import Tier
from recallcheck.model.errors import InvalidInput

if TYPE_CHECKING:
    from recallcheck.contract.check import Check


def checks(
    tier: Annotated[Tier, typer.Option(help="Only the checks that this tier runs.")] = Tier.full,
    keyword: Annotated[
        str | None, typer.Option("-k", metavar="EXPR", help="Select by name, as `run -k` does.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List each check with the first tier that runs it, its cost in calls, and its rule."""
    from recallcheck.contract.checks import all_checks, costs

    calls = costs()
    rows = [
        {"id": one.id, "tier": one.least_tier, "calls": calls.get(one.id), "rule": one.rule}
        for one in _selected(all_checks(tier.value), keyword or "")
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    width = max(len(str(row["id"])) for row in rows)
    print(f"{'check':<{width}}  tier    calls  rule")
    for row in rows:
        cost = "-" if row["calls"] is None else f"{row['calls']:,}"
        print(f"{row['id']:<{width}}  {row['tier']:<5} {cost:>7}  {row['rule']}")
    print("\nCalls are those to a sound store with every method. A memory in a batch counts one.")


def _selected(listed: list["Check"], keyword: str) -> list["Check"]:
    if not keyword.strip():
        return listed
    from _pytest.mark import KeywordMatcher  # pytest's -k has no public parser
    from _pytest.mark.expression import Expression

    try:
        expression = Expression.compile(keyword)
        chosen = [c for c in listed if expression.evaluate(KeywordMatcher({c.id, c.test_name}))]
    except Exception as error:  # of a class that differs between releases of pytest
        raise InvalidInput(f"-k {keyword!r} is no expression: {error}") from None
    if not chosen:
        raise InvalidInput(f"-k {keyword!r} matches no check")
    return chosen
