"""The closing report, at most 100 columns wide. Nothing in it is read as markup."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from recallcheck.report.hints import declared_traits, hints
from recallcheck.report.lead import (
    WORDS,
    Cause,
    Lead,
    Row,
    counted,
    gravest_groups_first,
    name_of,
    seen,
    states_of,
    tally,
)
from recallcheck.report.measurements import at_the_threshold, the_same_tie
from recallcheck.results.run import INTERRUPTED, Results, TargetResult

_STYLES = {
    "passed": "green",
    "drift": "yellow",
    "known": "yellow",
    "tolerated": "yellow",
    "failed": "bold red",
    "error": "bold red",
    "unsupported": "dim",
    "absent": "yellow",
}
_WIDTH = 100
_MOST_IN_FULL = 8  # harms, errors or changes. The rest get one line each.
_FEW_CAUSES = 2  # as after a finding's own command: then a convention shows its evidence too


def new_console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, _WIDTH) if console.is_terminal else _WIDTH
    return console


def printable(text: str) -> str:
    """An engine's error or log line may hold anything, terminal escapes included."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def in_words(counts: Mapping[str, int], separator: str = ", ") -> Text:
    words = WORDS | {"failed": "FAILED", "error": "ERROR"}
    parts = (Text(f"{count} {words[name]}", _STYLES[name]) for name, count in counts.items())
    return Text(separator).join(parts)


def print_report(console: Console, results: Results) -> None:
    def show(lines: Iterable[Text]) -> None:
        for line in lines:
            console.print(line, soft_wrap=True)

    lead = Lead(results)
    show([Text(), *verdict_lines(lead), *finding_lines(lead, console.width)])
    ran = [target for target in results.targets if target.product is not None and target.checks]
    if any(target.view == "native" for target in ran):
        for measured in filter(None, [the_same_tie(ran), at_the_threshold(ran)]):
            _print_measurement(console, *measured)
    if drifts := [cause for cause in lead.causes if cause.state == "drift"]:
        show([Text(), Text("Drift: the engines' own behaviour, by cause", "bold")])
        show(_causes(drifts, len(lead.causes), console.width))
    if has_tables := [target.view for target in results.targets] != ["custom"]:
        _print_tables(console, results, ran)
    show(_baselines(results, console.width))
    for target in results.targets:
        if target.store is not None:
            show([Text(), *store_lines(target, console.width)])
    for error in dict.fromkeys(target.error for target in results.targets if target.error):
        if error != INTERRUPTED or results.signal is None:  # or the verdict has said it
            console.print(f"\nerror: {printable(error)}", style="red", soft_wrap=True)
    if has_tables:  # by now the verdict has scrolled away
        show([Text(), _headline(lead)])


def _headline(lead: Lead) -> Text:
    total = in_words(lead.counts)
    if lead.results.deselected:
        total.append(f"{', ' if total else ''}{lead.results.deselected} deselected")
    style = "bold red" if lead.problems else "bold green"
    return Text.assemble((f"{lead.headline}.", style), " " * bool(total), total)


def verdict_lines(lead: Lead) -> Iterator[Text]:
    yield _headline(lead)
    for line in *lead.reasons, *lead.notes():
        yield Text(f"  {printable(line)}")


def finding_lines(lead: Lead, width: int = _WIDTH) -> Iterator[Text]:
    """All but the engines' own drift, and then the errors."""
    own = [cause for cause in lead.causes if cause.state != "drift"]
    yield from _causes(own, len(lead.causes), width)
    for place, one in enumerate(lead.unjudged):
        yield from [Text()] * (place <= _MOST_IN_FULL)
        yield Text.assemble(("ERROR", _STYLES["error"]), "  ", printable(one.title))
        yield from _rows(one.rows if place < _MOST_IN_FULL else one.rows[:1], width)


def _causes(causes: Sequence[Cause], in_all: int, width: int) -> Iterator[Text]:
    room, apart = _MOST_IN_FULL, True
    for cause in causes:
        is_urgent = cause.harm.gates and cause.state != "known"
        is_urgent |= cause.kind == "risk" and cause.state == "failed"
        in_full = room > 0 and (is_urgent or in_all <= _FEW_CAUSES)
        room -= in_full
        rows = cause.rows if in_full else cause.remedies
        if cause.state == "known" and cause.harm.gates and not in_full:
            rows = [("found", cause.example.detail)]  # which ends with the store's excuse
        if cause.kind == "risk" and not in_full:
            rows = [row for row in seen(cause.example) if row[0] in ("found", "place")] + rows
        yield from [Text()] * (apart or in_full)
        label = cause.label.upper() if cause.harm.gates else cause.label
        title = Text(printable(" ".join(cause.title.splitlines())), "bold" if in_full else "")
        yield Text.assemble(
            (label, _STYLES[cause.state]), "  ", title, (f"  ({printable(cause.extent)})", "dim")
        )
        yield from _rows(rows, width)
        apart = in_full


def _rows(rows: Iterable[Row], width: int) -> Iterator[Text]:
    """Only prose is wrapped, so that a call or a command can be copied."""
    for name, text in rows:
        lines = printable(text).split("\n")
        if name == "fix":
            lines = _wrapped(" ".join(lines), width - 12)
        for place, line in enumerate(lines):
            yield Text.assemble((f"  {'' if place else name:<9} ", "dim"), line)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 40), break_long_words=False, break_on_hyphens=False)


def store_lines(target: TargetResult, width: int = _WIDTH) -> Iterator[Text]:
    """What a custom store declares, what that left unjudged, and how to have it judged."""
    traits = ", ".join(declared_traits(target)) or "the default traits"
    yield Text(printable(f"{(target.store or {}).get('name', 'It')} declares {traits}"))
    groups = Counter(check.group for check in target.checks if check.outcome == "unsupported")
    if (target.store or {}).get("layer"):
        yield Text("  It is a layer, so only what `remember` and `recall` show is judged.")
        groups = Counter(recall=groups["recall"]) + Counter()
    listed = ", ".join(f"{group} {count}" for group, count in groups.most_common())
    lines = _wrapped(f"unsupported, so not judged: {listed}", width - 2) if groups else []
    for line in *lines, *hints(target):
        yield Text(f"  {printable(line)}")


def _print_tables(console: Console, results: Results, ran: Sequence[TargetResult]) -> None:
    for view in dict.fromkeys(target.view for target in ran):
        targets = [target for target in ran if target.view == view]
        counts = tally(one for target in targets for one in states_of(results, target))
        if list(counts) == ["passed"]:
            words = f"\n{printable(view)}: every check passed on {counted(len(targets), 'target')}"
            console.print(words, style="green")
            continue
        for start in range(0, len(targets), 4):
            console.print()
            console.print(_table(results, view, targets[start : start + 4]))
        console.print("drift: broken by the engine itself, or as declared.  n/a: unsupported.")


def _table(results: Results, view: str, targets: Sequence[TargetResult]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column(Text(printable(view)), no_wrap=True)
    for target in targets:
        version = (target.server_version or "version unknown").partition(" ")[0]
        lines = [target.store["name"]] if target.store else []
        lines += [f"{target.product}\n{version}, {target.runtime}"] if target.runtime else []
        lines += filter(None, [results.distinction(target)])
        table.add_column(Text(printable("\n".join(lines))))
    for group in gravest_groups_first(results.groups()):
        cells = (in_words(tally(states_of(results, target, group)), " ") for target in targets)
        table.add_row(Text(printable(group)), *cells)
    return table


def _print_measurement(console: Console, heading: str, rows: Sequence[Row]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console.print(f"\n{heading}", style="bold")
    console.print(Padding(grid, (0, 0, 0, 2), expand=False))


def _baselines(results: Results, width: int) -> Iterator[Text]:
    compared = [(target, target.baseline) for target in results.targets if target.baseline]
    if compared:
        yield Text("\nAgainst the baseline", "bold")
    for target, baseline in compared:
        lines = [f"  {target.title}: {baseline.words}"]
        for change in baseline.changes:
            lines.append(
                f"    {change.id}: {change.words}{'' if change.counts else ' (not counted)'}"
            )
        if varying := [check.outcome for check in target.checks if check.varying]:
            drifted = f"{varying.count('drift')} of {len(varying)} drifted"
            lines += [f"    varying, not counted: {drifted}"] * ("drift" in varying)
        lines += [f"    written to {baseline.written}"] if baseline.written else []
        lines += [f"    this run as a baseline: {baseline.candidate}"] if baseline.candidate else []
        yield Text(printable("\n".join(lines)))
    for target, baseline in compared:
        new = [change.id for change in baseline.changes if change.counts and change.now == "drift"]
        for check in [check for check in target.checks if check.id in new][:_MOST_IN_FULL]:
            heading = printable(f"  {check.id} on {name_of(results, target)}")
            yield Text.assemble("\n", ("CHANGED", _STYLES["failed"]), heading)
            rows = [("rule", check.rule), *seen(check), ("again", target.again(check.id))]
            yield from _rows([row for row in rows if row[1]], width)
