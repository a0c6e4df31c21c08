"""Reads `bugs.toml`, and writes it as the tables of docs/bugs.md."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

import msgspec

from recallcheck.results.evidence import Harm

HERE = Path(__file__).resolve().parent
_OUTCOMES = "caught", "missed", "not run"


class Bug(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The head of `bugs.toml` says what each field means."""

    name: str
    title: str
    report: str
    harm: Harm
    package: str
    broken: str
    fixed: str
    route: str
    exclude_newer: str
    requires: tuple[str, ...] = ()
    server: str | None = None
    unrelated: tuple[str, ...] = ()
    first_sight: Literal["caught", "missed", "not run"] = "not run"
    today: str = "not run"

    @property
    def script(self) -> Path:
        return HERE / "scripts" / f"{self.name}.py"

    @property
    def recorded_check(self) -> str | None:
        return None if self.today in _OUTCOMES else self.today


def read_bugs(path: Path = HERE / "bugs.toml") -> dict[str, Bug]:
    content = msgspec.toml.decode(path.read_bytes())
    shared = {"exclude_newer": content.pop("exclude_newer")}
    return {
        name: msgspec.convert({"name": name, **shared, **fields}, Bug)
        for name, fields in content.items()
    }


def table(bugs: Collection[Bug]) -> str:
    scores: dict[str, list[str]] = {
        "first sight": [bug.first_sight for bug in bugs],
        "today": ["caught" if bug.recorded_check else bug.today for bug in bugs],
    }
    counts = ([name, *map(said.count, _OUTCOMES)] for name, said in scores.items())
    head = "package", "broken, fixed", "what happens", "harm", "first sight", "today"
    rows = (
        [
            f"`{bug.package}`",
            f"{bug.broken}, {bug.fixed}",
            f"[{bug.title}](../bugs/scripts/{bug.script.name})",
            bug.harm,
            bug.first_sight,
            f"`{bug.today}`" if bug.recorded_check else bug.today,
        ]
        for bug in bugs
    )
    return f"{_markdown((f'of {len(bugs)} bugs', *_OUTCOMES), counts)}\n{_markdown(head, rows)}"


def _markdown(head: Collection[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
