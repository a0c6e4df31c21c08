"""`summary.md`, in GitHub's Markdown and within the size of a step summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from recallcheck.report.lead import WORDS
from recallcheck.report.overview import VIEWS, Cell, Column, Overview, evidence, percent
from recallcheck.report.terminal import printable
from recallcheck.results.verdict import Verdict

# GitHub drops a step summary of more than 1 MiB. Eight sections of this size stay well below.
_SECTION_BYTES = 60_000
_LONGEST_TEXT = 400
_MOST_LINES = 20
_COLUMNS = 8  # more make a table scroll
_MARKS = {"failed": "❌", "error": "❗", "tolerated": "🟡", "drift": "🟡", "passed": "✅"}
_PLAIN = re.compile(r"(?!\d+[.)](?: |$))[A-Za-z0-9](?:[A-Za-z0-9 ,.;()'/-]|: )*")


def render_summary(overview: Overview) -> str:
    sections = _verdict, _errors, _findings, _baselines, _changes, _matrix, _measures, _targets
    return "\n".join(line for section in sections for line in _bounded(section(overview)))


def _bounded(blocks: Iterable[str]) -> Iterator[str]:
    room = _SECTION_BYTES
    for block in blocks:
        room -= len(block.encode()) + 1
        if room < 0:
            yield "\nThe rest is in `report.html`."
            break
        yield block
    if room < _SECTION_BYTES:
        yield ""


def _one_line(text: str) -> str:
    text = printable(text[: _LONGEST_TEXT + 1]).replace("\n", "\\n")
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = _one_line(text) or " "
    fence, pad = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}"


def _text(text: str) -> str:
    """Backslashes do not stop GitHub's links, mentions and emoji. Only a code span does."""
    is_plain = len(text) <= _LONGEST_TEXT and _PLAIN.fullmatch(text) and "www." not in text.lower()
    return text.rstrip() if is_plain or not text else _code(text)


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _head(*names: str) -> str:
    return f"{_row(names)}\n{_row(['---'] * len(names))}"


def _block(rows: Sequence[tuple[str, str]]) -> str:
    text = "\n".join(
        f"{'' if place else name:<9} {_one_line(line)}"
        for name, value in rows
        if value
        for place, line in enumerate(value.split("\n")[:_MOST_LINES])
    )
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}\n"


def _verdict(overview: Overview) -> Iterator[str]:
    yield f"## {'❌' if overview.status else '✅'} recallcheck: {overview.headline}\n"
    totals = ", ".join(words for _, words in overview.totals)
    yield " · ".join(filter(None, [totals, *map(_text, overview.scope.split(" · "))]))
    if said := [*overview.lead.reasons, *overview.lead.notes()]:
        yield ""
    for problem in said:
        yield f"- {_text(problem)}"


def _baselines(overview: Overview) -> Iterator[str]:
    if overview.comparisons:
        yield "### Against the baseline\n"
    for words, columns in overview.comparisons:
        yield f"- {', '.join(_text(column.title) for column in columns)}: {_text(words)}"
    if overview.changes:
        yield "\n" + _head("target", "check", "change", "fails the run")
    for column, change in overview.changes:
        counts = "**yes**" if change.counts else "no"
        yield _row([_text(column.title), _code(change.id), _text(change.words), counts])


def _matrix(overview: Overview) -> Iterator[str]:
    for view, columns in overview.views.items():
        yield f"### {_text(view)}{f': {VIEWS[view]}' if view in VIEWS else ''}\n"
        for start in range(0, len(columns), _COLUMNS):
            some = columns[start : start + _COLUMNS]
            yield _head("group", *map(_heading, some))
            for group in overview.groups:
                yield _row([_text(group), *(_cell(column.cells[group]) for column in some)])
            yield ""
    if overview.columns:
        yield (
            "drift: a rule is broken by the engine's own behaviour, or as the store declared. "
            "tolerated: a risk or a convention that `--fail-on` lets pass. n/a: unsupported. "
            "▲: a leak or a loss. ≈: has checks that vary from run to run."
        )
    if overview.groups_not_run:
        yield f"\nNot run on any target: {', '.join(overview.groups_not_run)}."


def _heading(column: Column) -> str:
    target = column.target
    lines = [_text(column.title), _text(target.runtime or "")]
    lines += ["reimplementation, not the server"] * bool(target.reimplementation)
    lines += ["could not run"] * (target.error is not None)
    return "<br>".join(filter(None, lines))


def _cell(cell: Cell) -> str:
    marks = ["▲"] * cell.is_grave + ["≈"] * cell.is_varying
    return " ".join([_MARKS.get(cell.state, ""), *marks, ", ".join(cell.words)]).strip()


def _outcome(check: Verdict) -> str:
    return WORDS[check.outcome] + ", varying" * check.varying


def _findings(overview: Overview) -> Iterator[str]:
    """A harm or a risk has its evidence. That of a convention is left to the page."""
    if overview.lead.causes:
        yield "### Findings\n"
    for cause in overview.lead.causes:
        label = f"**{cause.label}**" if cause.harm.gates else cause.label
        mark = _MARKS.get(cause.state, _MARKS["drift"])
        yield f"{mark} {label}: {_text(cause.title)} ({_text(cause.extent)})\n"
        if cause.kind != "convention":
            yield _block(cause.rows)
        elif cause.remedies:
            yield "".join(f"- {_text(remedy)}\n" for _, remedy in cause.remedies)


def _errors(overview: Overview) -> Iterator[str]:
    for column in overview.columns:
        if (error := column.target.error) is not None:
            rows = [("error", error), ("again", column.target.repeat)]
            yield f"#### Could not run: {_text(column.label)}\n\n{_block(rows)}"
    for one in overview.lead.unjudged:
        yield f"#### {_text(one.title)}\n\n{_block(one.rows)}"


def _changes(overview: Overview) -> Iterator[str]:
    for column, change in overview.changes:
        check = column.target.find(change.id)
        if change.counts and check is not None and check.is_broken:
            rows = [("rule", check.rule), *evidence(column.target, check)]
            yield f"#### Changed: {_code(check.id)} on {_text(column.label)}\n\n{_block(rows)}"


def _measures(overview: Overview) -> Iterator[str]:
    if measures := overview.measures:
        yield "### Measured recall and varying checks\n"
        yield _head("check", "target", "recall", "outcome")
    for one in measures:
        recall = "not measured" if one.recall is None else percent(one.recall)
        yield _row([_code(one.check.id), _text(one.column.label), recall, _outcome(one.check)])


def _targets(overview: Overview) -> Iterator[str]:
    if overview.columns:
        yield "### Targets\n\n" + _head("target", "image", "client", "declared traits", "again")
    for column in overview.columns:
        target = column.target
        image, client = _text(target.image or ""), _text(target.client_version or "")
        traits = "<br>".join(map(_code, column.traits))
        yield _row(
            [_text(column.label), image, client, traits, target.repeat and _code(target.repeat)]
        )
    for column in overview.columns:
        for hint in column.hints:
            yield f"\n{_text(column.title)}: {_text(hint)}"
        if column.packages:
            yield f"\n{_text(column.title)} is built on {', '.join(map(_text, column.packages))}"
