"""Chooses the smoke tier by measured catches for each call, and writes the generated files."""

import hashlib
import inspect
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from mutants import smoke
from mutants.mutant import Mutant
from recallcheck.contract import smoke as committed
from recallcheck.contract.check import Check
from recallcheck.contract.checks import all_checks
from recallcheck.results.evidence import Harm

# Held whatever the mutants say.
PINNED = (
    # Each shows a leak on the scoreboard of docs/frameworks.md.
    "recall.lookalike_users_are_apart",
    "recall.awkward_users_are_apart",
    "recall.the_model_cannot_choose_the_user",
    "isolation.users_are_not_numbers",
    "isolation.awkward_users_stay_text",
    "filters.a_few_filters_match_exactly",
    # The plainest rules, which a store with two methods can be held to.
    "recall.a_fact_is_recalled",
    "recall.users_are_apart",
    "recall.it_survives_a_reopen",
    "outages.a_write_meets_an_outage",
)
_MEASURED = Path(__file__).with_name(".measured.json")  # ignored by git; remove it to start anew
_COSTS = Path(committed.__file__).with_name("costs.json")
_DEAREST = 150  # calls of a check that is worth measuring
_SMALL = 30  # calls of a check that is tried on other groups' mutants which nothing has caught
# Their faults show only while something is disturbed, and their checks and mutants wait.
_APART = {"outages", "races", "models"}
_OPENING = 2  # calls that a check's fresh store is worth, when two checks are compared
_WORTHS = (1, 1.5, 2, 3, 4, 6, 10)  # of a loss, where a lesser harm is 1 and a leak twice a loss


@cache
def _digest(thing: Any) -> str:
    return hashlib.sha256(inspect.getsource(thing).encode()).hexdigest()[:8]


class Matrix:
    """Which check catches which mutant, as far as it was asked. A changed source is tried anew."""

    def __init__(self, mutants: Sequence[Mutant]) -> None:
        self.mutants = mutants
        kept = json.loads(_MEASURED.read_text()) if _MEASURED.exists() else {}
        self._cells: dict[str, dict[str, bool]] = kept.get("cells", {})
        self._dear: dict[str, dict[str, smoke.Cost]] = kept.get("dear", {})
        self.costs = self._measure_costs()
        self.before = self.costs.pop("")["store"].calls
        self.candidates = [check for check in all_checks("quick") if self._may_be_chosen(check)]
        self._keys = {c.id: f"{c.id} {_digest(c.body)} {self.calls(c)}" for c in self.candidates}

    def _measure_costs(self) -> dict[str, dict[str, smoke.Cost]]:
        """Only the costs of dear checks are kept between runs, since a helper may have changed."""
        keys = {check.id: f"{check.id} {_digest(check.body)}" for check in all_checks()}
        costs = {
            one: {kind: smoke.Cost(*cost[:2]) for kind, cost in self._dear[key].items()}
            for one, key in keys.items()
            if key in self._dear
        }
        due = [check for check in all_checks() if check.id not in costs]
        for kind in smoke.SOUND:
            for tier in "quick", "full":
                some = [check for check in due if check.tier == tier]
                for one, cost in smoke.costs_on(kind, some, tier).items():
                    costs.setdefault(one, {})[kind] = cost
        self._dear = {
            key: costs[one] for one, key in keys.items() if costs[one]["store"].calls > _DEAREST
        }
        return costs

    def _may_be_chosen(self, check: Check) -> bool:
        """A new process is few calls, but it imports the user's store again, for seconds."""
        is_small = all(cost.batch <= smoke.LARGEST_BATCH for cost in self.costs[check.id].values())
        return is_small and 0 < self.weight(check) <= _DEAREST and "new_process" not in check.needs

    def calls(self, check: Check) -> int:
        return self.costs[check.id]["store"].calls

    def weight(self, check: Check) -> int:
        """Its calls on a store, or on a layer if it is only for those."""
        return self.calls(check) or self.costs[check.id]["layer"].calls

    def _row(self, mutant: Mutant) -> dict[str, bool]:
        store: Any = mutant.store
        return self._cells.setdefault(f"{mutant.name} {mutant.harm} {_digest(store)}", {})

    def measure(self, mutant: Mutant, checks: Iterable[Check]) -> int:
        """Gives how many of these had not been tried on it."""
        row = self._row(mutant)
        due = [
            check
            for check in checks
            if self._keys[check.id] not in row
            if check.group == mutant.group or _APART.isdisjoint([check.group, mutant.group])
            if not mutant.on or "database" in check.needs  # or it would start a server in vain
        ]
        for check, is_caught in smoke.true_catches(mutant, due) if due else ():
            row[self._keys[check.id]] = is_caught
        return len(due)

    def prey(self) -> dict[Check, set[Mutant]]:
        rows = {mutant: self._row(mutant) for mutant in self.mutants}
        return {
            check: {mutant for mutant, row in rows.items() if row.get(self._keys[check.id])}
            for check in self.candidates
        }

    def keep(self) -> None:
        _MEASURED.write_text(json.dumps({"cells": self._cells, "dear": self._dear}))


class Chooser:
    def __init__(self, matrix: Matrix, most_calls: int) -> None:
        self._matrix, self._room = matrix, most_calls - matrix.before
        self._prey = matrix.prey()

    def catchers(self, chosen: Sequence[Check]) -> dict[Mutant, str | None]:
        first = {mutant: check.id for check in chosen[::-1] for mutant in self._prey[check]}
        return {mutant: first.get(mutant) for mutant in self._matrix.mutants}

    def choose(self) -> list[Check]:
        """The greedy choice that clears the nearer of the two promises by most."""

        def margins(chosen: list[Check]) -> list[float]:
            shares = smoke.shares(self.catchers(chosen))
            return sorted(count / total - least for _, count, total, least in shares)

        best = max(map(self._greedily, _WORTHS), key=margins)
        return self._in_order(best)

    def _greedily(self, of_a_loss: float) -> list[Check]:
        worth = {Harm.LEAK: 2 * of_a_loss, Harm.LOSS: of_a_loss}
        held = [check for check in self._prey if check.id in PINNED]
        # So that `--require` can name any group that has a check small enough.
        free = self._filled(held, worth)
        for group in dict.fromkeys(check.group for check in self._prey):
            if all(check.group != group for check in held):
                others = [check for check in free if check.group != group]
                held.append(self._best([c for c in self._prey if c.group == group], others, worth))
        chosen = self._filled(held, worth)
        # An early choice may have little left to itself once the later ones are in.
        for check in chosen[len(held) :]:
            without = [one for one in chosen if one is not check]
            other = self._filled(without, worth, barred=check)
            if self._worth(other, worth) >= self._worth(chosen, worth):
                chosen = other
        return chosen

    def _caught(self, checks: Iterable[Check]) -> set[Mutant]:
        return set[Mutant]().union(*(self._prey[check] for check in checks))

    def _worth(self, checks: Iterable[Check], worth: Mapping[Harm, float]) -> float:
        return sum(worth.get(mutant.harm, 1) for mutant in self._caught(checks))

    def _best(
        self, among: Iterable[Check], chosen: Iterable[Check], worth: Mapping[Harm, float]
    ) -> Check:
        caught = self._caught(chosen)

        def gain(check: Check) -> float:
            new = sum(worth.get(mutant.harm, 1) for mutant in self._prey[check] - caught)
            return new / (self._matrix.weight(check) + _OPENING)

        return max(among, key=gain)

    def _filled(
        self, start: Sequence[Check], worth: Mapping[Harm, float], barred: Check | None = None
    ) -> list[Check]:
        chosen, calls = list(start), self._matrix.calls
        while True:
            left, caught = self._room - sum(map(calls, chosen)), self._caught(chosen)
            fitting = [
                check
                for check, prey in self._prey.items()
                if check is not barred and calls(check) <= left and not prey <= caught
            ]
            if not fitting:
                return chosen
            chosen.append(self._best(fitting, chosen, worth))

    def _in_order(self, chosen: Collection[Check]) -> list[Check]:
        """By new leaks for each call, then the pinned ones, and then by other new catches."""
        ordered: list[Check] = []
        while left := [check for check in chosen if check not in ordered]:
            best = self._best(left, ordered, {Harm.LEAK: 10_000, Harm.LOSS: 3})
            new = self._prey[best] - self._caught(ordered)
            if all(mutant.harm is not Harm.LEAK for mutant in new):
                pinned = [check for check in left if check.id in PINNED]
                best = min(pinned, key=self._matrix.weight, default=best)
            ordered.append(best)
        return ordered


def choose(mutants: Sequence[Mutant], most_calls: int) -> tuple[bool, list[str]]:
    """Measures only what could change the choice, and chooses again until nothing is left."""
    matrix = Matrix(mutants)
    small = [check for check in matrix.candidates if matrix.weight(check) <= _SMALL]
    try:
        for mutant in mutants:
            matrix.measure(mutant, [c for c in matrix.candidates if c.group == mutant.group])
        while True:
            chooser = Chooser(matrix, most_calls)
            catchers = chooser.catchers(chosen := chooser.choose())
            tried = sum(
                matrix.measure(mutant, chosen) for mutant in mutants if not catchers[mutant]
            )
            tried = tried or sum(
                matrix.measure(mutant, chosen if catchers[mutant] else small) for mutant in mutants
            )
            matrix.keep()
            if not tried:
                break
    finally:
        matrix.keep()
    _write(matrix, chosen, catchers)
    holds, lines = smoke.score(catchers)
    missed = [f"missed {one.harm:<6}{one.name}" for one in mutants if not catchers[one]]
    calls = matrix.before + sum(map(matrix.calls, chosen))
    return holds, [*missed, f"Chose {len(chosen)} checks, of {calls:,} calls", *lines]


def _write(matrix: Matrix, chosen: Sequence[Check], catchers: Mapping[Mutant, str | None]) -> None:
    source = Path(committed.__file__)
    ids = "".join(f'    "{check.id}",\n' for check in chosen)
    head = source.read_text().partition("SMOKE:")[0]
    source.write_text(f"{head}SMOKE: tuple[str, ...] = (\n{ids})\n")
    costs = {check.id: matrix.weight(check) for check in all_checks() if matrix.weight(check)}
    catches = {mutant.name: check_id for mutant, check_id in catchers.items()}
    for path, table in (_COSTS, costs), (smoke.CATCHES, catches):
        path.write_text(json.dumps(table, indent=0, sort_keys=True) + "\n")
