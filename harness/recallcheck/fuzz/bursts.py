"""A few calls on one key, with no read between them unless one is drawn, and then every read.

A read after each write would flush any buffer, and independent draws seldom repeat a key or a
value. So a burst keeps to one key, remembers its values, and uses a few kinds of move (swarm
testing: a move that is left out cannot undo what the others build up).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recallcheck.contract.awkward import RESERVED
from recallcheck.contract.scene import Scene
from recallcheck.contract.sequences.moves import OF_A_FACT, OF_A_MEMORY
from recallcheck.fuzz import pools
from recallcheck.fuzz.edit_steps import ForgetWhere, Refused, Update
from recallcheck.fuzz.generator import StepGenerator
from recallcheck.fuzz.read_steps import FindAll, Keys, ReadFact, Search, Walk
from recallcheck.fuzz.trial import Step
from recallcheck.fuzz.write_steps import Delete, Forget, ForgetUser, Insert, Put, Reopen, Save, Wait
from recallcheck.model.values import Memory

_TEXTS = ("east", "south-east", "north-east", "uphill")  # no two have one cosine with "east"
_REMOVING = ("forget", "forget_elsewhere", "forget_user", "delete", "delete_elsewhere")
_SIZE = 10  # the same every time, or a cache would never be asked for what it holds


class Bursts:
    def __init__(
        self, draw: StepGenerator, scene: Scene, refusals: Sequence[str], is_long: bool
    ) -> None:
        self._draw, self._scene, self._is_long = draw, scene, is_long
        self._users = list(dict.fromkeys(draw.users))
        self._values: dict[tuple[bool, str, str], list[Any]] = defaultdict(list)
        self._moves = {
            is_fact: [move for move, needs in table.items() if draw.can(*needs)]
            for is_fact, table in ((False, OF_A_MEMORY), (True, OF_A_FACT))
            if draw.can("facts" if is_fact else "insert_batch")
        }
        if False in self._moves:
            self._moves[False] += [*refusals, *["claim"] * draw.can("metadata")]
        for moves in self._moves.values():
            if is_long and "reopen" in moves:  # it would reset whatever counts or fills up
                moves.remove("reopen")

    def draw(self) -> list[Step]:
        draw = self._draw
        is_fact = draw.pick([*self._moves, *self._moves, *[False] * (False in self._moves)])
        user, key = self._user(), draw.pick((draw.keys if is_fact else draw.ids)[:2])
        usable, base = self._moves[is_fact], "put" if is_fact else "write"
        writes = [base, *["put_brief"] * (is_fact and "put_brief" in usable)]
        kinds = draw.some(usable, min(3, len(usable)))
        kinds += [
            move for move in ("forget", "delete", "read") if move in usable and draw.one_in(2)
        ]
        moves = [draw.pick(writes)]
        for _ in range(draw.pick((1, 2, 3, 3, 4))):
            if moves[-1] in _REMOVING and not draw.one_in(4):
                others = [move for move in usable if move == f"{base}_elsewhere"]
                moves.append(draw.pick([*writes, *others, "same", "beside", "theirs"]))
            else:
                moves.append(draw.pick([base, *kinds, *["earlier"] * (moves[-2:] == [base] * 2)]))
        if self._is_long and draw.one_in(8):  # a habit, which makes a key or a user hot
            moves[1:1] = [draw.pick(["read", *kinds])] * 20
        moves += ["clock"] * ("put_brief" in moves and not draw.one_in(4))
        is_own = self._scene.target.view == "custom"
        moves += ["reopen"] * ("reopen" in usable and draw.one_in(5 if is_own else 20))
        steps = [step for move in moves for step in self._steps(move, is_fact, user, key)]
        if any(move.startswith(("their", "claim")) for move in moves):
            steps += self._look(is_fact, self._neighbour(user), key)[:1]
        return steps + self._look(is_fact, user, key)

    def last_look(self) -> list[Step]:
        """At everyone, as it is and after a reopen. Only a long life has users who went unread."""
        if not self._is_long:
            return []
        looks = [
            step
            for is_fact, user, key in self._values
            for step in self._look(is_fact, user, key)[:1]
        ]
        return [*looks, *([Reopen(), *looks] if self._draw.can("second_handle") else [])]

    def _user(self) -> str:
        draw = self._draw
        if not self._is_long or draw.one_in(4):
            return draw.pick(draw.users)
        if not draw.one_in(8):
            self._users.append(self._scene.user_named(f"u{len(self._users)}"))
            return self._users[-1]
        return draw.pick(self._users)

    def _neighbour(self, user: str) -> str:
        return self._users[user == self._users[0]]

    def _look(self, is_fact: bool, user: str, key: str) -> list[Step]:
        can, steps = self._draw.can, list[Step]()
        if is_fact:
            steps += [ReadFact(method=m, user=user, key=key) for m in ("get", "load") if can(m)]
            return steps + [Keys(user=user)] * can("keys")
        ranks = can("search", "ranking")
        if can("search") and not ranks:
            steps.append(FindAll(user=user))
        if ranks:
            steps.append(Search(user=user, query="east", keywords={"top_k": _SIZE}))
        steps += [Walk(user=user, method=m) for m in ("recall_page", "recall_after") if can(m)]
        if ranks and can("where", "metadata"):
            where = {"top_k": _SIZE, "where": {"side": "a"}}
            steps.append(Search(user=user, query="east", keywords=where))
        return steps

    def _steps(self, move: str, is_fact: bool, user: str, key: str) -> list[Step]:
        if move == "read":
            return self._look(is_fact, user, key)
        plain = {
            "clock": Wait(seconds=3600),
            "reopen": Reopen(),
            "forget_user": ForgetUser(user=user),
        }
        if move in plain:
            return [plain[move]]
        if move.startswith("their"):
            user = self._neighbour(user)
        elif move == "beside":
            key = self._draw.pick([one for one in self._draw.ids if one != key])
        step = self._on_a_fact if is_fact else self._on_a_memory
        own = step(move.removesuffix("_elsewhere"), user, key, self._values[is_fact, user, key])
        return [replace(own, second=move.endswith("_elsewhere"))]

    def _on_a_memory(self, move: str, user: str, key: str, values: list[Memory]) -> Step:
        draw = self._draw
        text = draw.pick([one for one in _TEXTS if not values or one != values[-1].content])
        tags = {"side": draw.pick("ab"), draw.pick(pools.NAMES[:2]): draw.pick("xyz")}
        if move.endswith("forget"):
            return Forget(user=user, ids=(key,))
        if move == "forget_where":
            return ForgetWhere(user=user, where={"side": tags["side"]})
        if move == "update_text":
            return Update(user=user, id=key, content=text)
        if move == "update_tags":
            return Update(user=user, id=key, metadata=tags)
        memory = Memory(memory_id=key, user_id=user, content=text, created_at=draw.pick(draw.times))
        if "bad" in move:
            bad = replace(memory, memory_id=draw.ids[-1]) if move.startswith("with") else memory
            good = (memory,) * move.startswith("with")
            return Refused(memories=good, bad=bad, by_vector=move.endswith("vector"))
        if move in ("same", "earlier") and values:
            memory = values[-2:][0] if move == "earlier" else values[-1]
        elif move == "retag" and values:
            memory = replace(values[-1], metadata=tags)
        elif move == "claim":
            memory = replace(memory, metadata={draw.pick(RESERVED[:2]): self._neighbour(user)})
        elif move == "write" and draw.can("metadata"):
            memory = replace(memory, session_id=draw.pick(draw.keys), metadata=tags)
        values += [memory] * (move != "same" or not values)
        return Insert(memories=(memory,))

    def _on_a_fact(self, move: str, user: str, key: str, values: list[str]) -> Step:
        draw = self._draw
        if move.endswith("delete"):
            return Delete(user=user, key=key)
        if values and move in ("same", "same_brief", "earlier"):
            value = values[-2:][0] if move == "earlier" else values[-1]
        else:
            value = draw.pick("xyz")
        values.append(value)
        if move == "save" or not draw.can("put"):
            return Save(user=user, key=key, value=value)
        keywords = {"ttl": 60} if move.endswith("brief") else {}
        if move == "put_lasting":
            keywords = {"ttl": 5000}
        elif move in ("swap", "conflict"):
            entry = self._scene.reference.get(user, key)
            keywords = {"expected_version": (entry.version if entry else 0) + draw.pick((0, 1, 2))}
        return Put(user=user, key=key, value=value, keywords=keywords)
