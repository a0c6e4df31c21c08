"""A shrunk program, with the conditions that it needs, as the experiments see it."""

from dataclasses import dataclass, field
from typing import Any

from recallcheck.oracle.steps import REMOVALS, WRITES, Program, Step
from recallcheck.programs import editing as edit
from recallcheck.programs.shrinking import Shrinker
from recallcheck.results.evidence import Anomaly

GONE = {Anomaly.MISSING, Anomaly.EMPTIED}
UNREAD = {Anomaly.MISSED, Anomaly.SKIPPED}
OF_RANKING = {Anomaly.MISSED, Anomaly.MISRANKED, Anomaly.SCORE}
OF_PAGES = {Anomaly.SKIPPED, Anomaly.REPEATED, Anomaly.MISORDERED, Anomaly.OVERFULL}
QUOTES = "'\"\\"


@dataclass(frozen=True)
class Confirmed:
    cause: str  # of `causes.CAUSES`
    words: dict[str, Any] = field(default_factory=dict)


def confirmed(cause: str, **words: Any) -> Confirmed:
    return Confirmed(cause, words)


class Case(Shrinker):
    needs: frozenset[str] = frozenset()
    is_leak = False  # though a replay sees only a lesser harm, and not whose doing it is

    @property
    def anomaly(self) -> Anomaly:
        return self.violation.anomaly

    @property
    def read(self) -> str:
        """The method that showed it."""
        return self.violation.call.action if self.violation.call else ""

    @property
    def writes(self) -> list[Step]:
        return [step for step in self.program.steps if step.action in WRITES]

    @property
    def removal(self) -> Step | None:
        return next((step for step in reversed(self.writes) if step.action in REMOVALS), None)

    @property
    def where(self) -> dict[str, Any]:
        filters = (step.given.get("where") for step in reversed(self.program.steps))
        return next((where for where in filters if where is not None), {})

    @property
    def is_of_one_key(self) -> bool:
        """A fault in how one memory or fact is treated needs no other."""
        keys = {key for step in self.program.steps for key in edit.keys_written(step)}
        return len(keys) <= 1

    def only(self, *names: str) -> bool:
        """Whether it needs nothing but some of these, and the data that many faults act on."""
        return self.needs <= {*names, "metadata", "empty_list"}

    def on_a_new_handle(self) -> Program:
        """Its last step, on a handle that is opened just before, while the others stay open."""
        steps = self.program.steps
        opened = max((n for n, step in enumerate(steps) if step.action == "reopen"), default=0)
        handle = max(step.handle for step in steps[opened:]) + 1
        return edit.with_last(self.program, self.program.last._replace(handle=handle))

    def after_a_reopen(self) -> Program:
        return edit.with_last(self.program, Step("reopen"), self.program.last._replace(handle=1))

    def read_by(self, method: str) -> Program | None:
        """With a plain read of all the user's memories in place of its last step."""
        if self.target.lacks(method) or not (users := self.program.last.users):
            return None
        given = {"user": users[0], "whole": True}
        step = self.program.last._replace(action="expect_found", given=given, refusable=False)
        if method != "search":
            step = step._replace(action="expect_listed").giving(by=method)
        is_write = self.program.last.action in WRITES
        return edit.with_last(self.program, *[self.program.last] if is_write else [], step)

    def is_right_by_another_read(self) -> bool:
        others = ("recall_page", "recall_after") if self.read == "search" else ("search",)
        program = next(filter(None, map(self.read_by, others)), None)
        return program is not None and self.passes(program)

    def with_unquoted(self) -> dict[str, Program]:
        """For each kind of text that holds a quote or a backslash, the program without those."""
        program = self.program

        def unquoted(texts: Any) -> dict[str, str]:
            table = str.maketrans(QUOTES, "qrs")
            return {text: text.translate(table) for text in texts if set(text) & set(QUOTES)}

        ids, (texts, keys) = (
            unquoted(one for one, _ in edit.ids_of(program)),
            edit.values_of(program),
        )
        others = {
            "a user id": edit.with_users(program, unquoted(program.users)),
            "an id or key": edit.with_ids(program, lambda one, _: ids.get(one, one)),
            "a filter or a value": edit.with_values(program, unquoted(texts), unquoted(keys)),
            "a text": edit.with_texts(program, unquoted(edit.texts_of(program))),
        }
        return {name: other for name, other in others.items() if other.steps != program.steps}

    def unescaped(self) -> Confirmed | None:
        """A quote that only goes missing from a value is not taken for code."""
        if self.anomaly is Anomaly.ALTERED:
            return None
        for subject, program in self.with_unquoted().items():
            if self.passes(program):
                return confirmed("unescaped", subject=subject)
        return None
