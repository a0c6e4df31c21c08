"""The few users, ids, texts, times and values of one example, and steps drawn from them."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any, TypeVar

from recallcheck.contract.reference import ORDERS
from recallcheck.contract.scene import Scene
from recallcheck.fuzz import pools
from recallcheck.fuzz.edit_steps import AsNobody, ForgetWhere, LendFilter, Update
from recallcheck.fuzz.read_steps import (
    FindAll,
    InterruptedWalk,
    Keys,
    ReadFact,
    ReadPage,
    Search,
    Walk,
)
from recallcheck.fuzz.trial import Step
from recallcheck.fuzz.write_steps import Delete, Forget, ForgetUser, Insert, Put, Reopen, Save, Wait
from recallcheck.model.values import Memory

T = TypeVar("T")

_SIZES = (1, 2, 3, 10)


class StepGenerator:
    """No draw depends on what the store answered, so a seed always gives the same steps."""

    def __init__(self, rng: Random, scene: Scene) -> None:
        self._rng, self._scene = rng, scene
        self.two_handles = scene.has("second_handle") and self.one_in(3)
        users = self._names(pools.USERS, 2) if scene.has("text_users") else pools.UUIDS[:2]
        if scene.target.keeps_old_data:
            users = [scene.user_named(user) for user in users]
        self.users = [users[0], *users]  # most calls are one user's, who gets enough to page
        self.ids = self._names(pools.NAMES, 5) if scene.has("text_ids") else pools.UUIDS
        self.keys = self._names(pools.NAMES, 2)
        self.tags = self._names(pools.NAMES, 2)
        self.times = self.some(pools.TIMES, 3)
        texts = [list(pools.PLAIN_TEXTS)] * 2 + [list(pools.ODD_TEXTS)]
        texts += [list(pools.FINE_TEXTS)] * scene.exact
        self.texts = [self.pick(self.pick(texts)) for _ in range(4)]
        self.queries = ["east", *(text for text in self.texts if text != pools.NUL or scene.exact)]
        self.scalars = self.some(self.pick(pools.SCALAR_FAMILIES), 3)
        self.scalars += [pools.NUL] * (scene.exact and self.one_in(8))
        self.nested = self.pick(pools.NESTED)

    def can(self, *features: str) -> bool:
        return self._scene.has(*features)

    def kinds_of_step(self) -> list[Callable[[], Sequence[Step]]]:
        """Steps with independent draws, for breadth. An example has two in three of the kinds."""

        def then_read(write: Callable[[], Step]) -> Callable[[], list[Step]]:
            return lambda: [write(), *self.read_memories()]

        def searches(*wanted: str) -> Callable[[], list[Step]]:
            return lambda: [self.search(*wanted) for _ in range(3)]

        def everything() -> list[Step]:
            return [*self.read_memories(), *self.read_facts()]

        kinds: dict[str, Callable[[], Sequence[Step]]] = {
            "insert_batch forget": then_read(self.forget),
            "insert_batch update": then_read(self.update),
            "insert_batch forget_where metadata": then_read(self.forget_where),
            "insert_batch search": searches(),
            "insert_batch search ranking metadata where": searches("where"),
            "insert_batch search metric_scores given_times half_life": searches("half_life"),
            "insert_batch recall_after": lambda: [self.interrupted_walk()],
            "insert_batch search metadata where": lambda: [
                LendFilter(**self.who(), where={"side": "a"})
            ],
            "forget_user": lambda: [ForgetUser(**self.who()), *everything()],
            "text_users": lambda: [*self.as_nobody(), *everything()],
            "facts": lambda: [self.set_fact(), self.set_fact(), *self.read_facts()],
            "facts delete": lambda: [self.delete(), *self.read_facts()],
            "facts put ttl": self.life_of_a_fact,
            "second_handle": lambda: [*[Reopen()] * self.one_in(3), *everything()],
        }
        if self._scene.settling is not None:  # a walk cannot be made again from its middle
            del kinds["insert_batch recall_after"]
        chosen = [one for needs, one in kinds.items() if self.can(*needs.split())]
        always = [then_read(self.insert)] * 2 if self.can("insert_batch") else [everything]
        return [*always, *(one for one in chosen if not self.one_in(3))]

    # Choices

    def pick(self, choices: Sequence[T]) -> T:
        return self._rng.choice(choices)

    def one_in(self, times: int) -> bool:
        return self._rng.randrange(times) == 0

    def some(self, choices: Sequence[T], how_many: int) -> list[T]:
        return self._rng.sample(choices, how_many)

    def _names(self, plain: Sequence[str], how_many: int) -> Sequence[str]:
        odd = [*dict.fromkeys(pools.ODD), *[pools.NUL] * self._scene.exact]
        family = self.pick([plain, odd, *self.some(pools.ODD_FAMILIES, 2)])
        return plain[:how_many] if family is plain else self.some(family, how_many)

    def who(self) -> dict[str, Any]:
        return {"second": self.two_handles and self.one_in(2), "user": self.pick(self.users)}

    def _keywords(self, **offers: Callable[[], Any]) -> dict[str, Any]:
        return {name: draw() for name, draw in offers.items() if self.can(name) and self.one_in(3)}

    def _tagged(self, values: Sequence[Any]) -> dict[str, Any]:
        tags = self.tags[: self.pick((1, 1, 1, 2, 0))] if not self.one_in(6) else self.tags[1:]
        return {tag: self.pick(values) for tag in tags}

    def _filter(self, depth: int = 0) -> dict[str, Any]:
        usable = list(self._scene.traits.filters)
        if usable in ([], ["$eq"]) or self.one_in(3):  # by default a store takes only bare values
            equal = self._tagged(self.scalars + [None] * self.can("json_metadata"))
            return equal or ({self.tags[0]: self.scalars[0]} if depth else {})
        operator, value = self.pick(usable), self.pick(self.scalars)
        if operator in ("$and", "$or", "$not"):
            parts = [self._filter(depth + 1) for _ in range(2)] if depth < 2 else []
            if not parts:
                return {self.tags[0]: value}
            return {operator: parts[0] if operator == "$not" else parts}
        if operator in ("$in", "$nin"):
            value = self.some(self.scalars, self.pick((0, 1, 2, 2)))
        elif operator == "$exists":
            value = self.one_in(2)
        elif operator == "$contains":
            value = self.pick(("x", 1))
        elif operator in ORDERS and isinstance(value, bool):
            value = int(value)
        return {self.pick(self.tags): {operator: value}}

    # Memories

    def _memory(self) -> Memory:
        extras: dict[str, Any] = {}
        if self.can("metadata"):
            extras["session_id"] = self.pick([None, None, *self.keys])
            extras["metadata"] = self._tagged(
                self.scalars + [self.nested] * self.can("json_metadata")
            )
        return Memory(
            memory_id=self.pick(self.ids),
            user_id=self.pick(self.users),
            content=self.pick(self.texts),
            created_at=self.pick(self.times),
            **extras,
        )

    def insert(self) -> Step:
        memories = tuple(self._memory() for _ in range(self.pick((1, 2, 3, 6))))
        return Insert(second=self.who()["second"], memories=memories)

    def forget(self) -> Step:
        ids = tuple(self.pick(self.ids) for _ in range(self.pick((1, 2, 1, 3, 0))))
        return Forget(**self.who(), ids=ids)

    def update(self) -> Step:
        content = self.pick([None, *(text for text in self.texts if text != pools.NUL)])
        tags = self._tagged(self.scalars) if self.can("metadata") and self.one_in(2) else None
        return Update(**self.who(), id=self.pick(self.ids), content=content, metadata=tags)

    def forget_where(self) -> Step:
        return ForgetWhere(**self.who(), where=self._filter())

    def as_nobody(self) -> list[Step]:
        calls: dict[str, list[Any]] = {"search": ["east"], "recall_page": [1, 5], "keys": []}
        calls |= {"forget_user": [], **{key: [self.keys[0]] for key in ("get", "load", "delete")}}
        if self.can("given_ids"):
            calls["forget"] = [list(self.ids)]
        return [AsNobody(method=m, arguments=list(calls[m])) for m in calls if self.can(m)]

    def _walk(self, method: str) -> Step:
        filters = self.can("timeline_where", "where", "metadata") and self.one_in(3)
        is_native = self._scene.target.view == "native"
        where = self._filter() if filters and not is_native else None
        return Walk(**self._paging(), method=method, where=where)

    def _paging(self) -> dict[str, Any]:
        order = self.pick(("desc", "asc")) if self.can("sort_order") else "desc"
        return self.who() | {"size": self.pick(_SIZES), "order": order}

    def page(self) -> Step:
        if self.can("given_ids", "given_times") and self.one_in(2):
            return ReadPage(**self._paging(), page=self.pick((1, 2, 3, 4)))
        return self._walk("recall_page")

    def cursor(self) -> Step:
        return self._walk("recall_after")

    def interrupted_walk(self) -> Step:
        kinds = [self.insert, *[self.forget] * self.can("forget")]
        writes = tuple(self.pick(kinds)() for _ in range(self.pick((1, 2))))
        return InterruptedWalk(**self._paging(), writes=writes)

    def search(self, *wanted: str) -> Step:
        if not self.can("ranking") or (not wanted and self.one_in(8)):
            return FindAll(**self.who())
        who, query = self.who(), self.pick(self.queries)
        offers: dict[str, Callable[[], Any]] = {"offset": lambda: self.pick((1, 2, 0, 5))}
        if self.can("metric_scores"):
            offers["min_score"] = lambda: self._threshold(who["user"], query)
        if self.can("metadata"):
            offers["where"] = self._filter
        if self._scene.metric == "cosine" and self.can("given_times", "metric_scores"):
            offers["half_life"] = lambda: self.pick(pools.HALF_LIVES)
        if self.can("metadata") and self.one_in(3):
            offers["session_id"] = lambda: self.pick(self.keys)
        if self.can("given_times") and self.one_in(3):
            offers |= dict.fromkeys(("since", "until"), lambda: self.pick(self.times))
        keywords = {"top_k": self.pick((*_SIZES, 10)), **self._keywords(**offers)}
        keywords |= {name: offers[name]() for name in wanted if name in offers}
        if keywords.get("since") and keywords["since"] > keywords.get("until", keywords["since"]):
            del keywords["until"]
        return Search(**who, query=query, keywords=keywords)

    def _threshold(self, user: str, query: str) -> float | None:
        edges: list[float | None] = [*pools.THRESHOLDS[self._scene.metric], None]
        if self._scene.exact:
            edges += [hit.score for hit in self._scene.reference.ranking(user, query)]
        return self.pick(edges)

    def read_memories(self) -> list[Step]:
        ways = {"recall_page": self.page, "recall_after": self.cursor, "search": self.search}
        usable = [draw for method, draw in ways.items() if self.can("insert_batch", method)]
        return [self.pick(usable)()] if usable else []

    # Facts

    def _fact(self) -> dict[str, Any]:
        return self.who() | {"key": self.pick(self.keys)}

    def set_fact(self, fact: dict[str, Any] | None = None) -> Step:
        fact, value = fact or self._fact(), self.pick([*self.scalars, self.nested])
        if not self.can("put") or (self.can("save") and self.one_in(3)):
            return Save(**fact, value=value)
        keywords = self._keywords(
            expected_version=lambda: self.pick((0, 1, 2, 3)), ttl=lambda: self.pick(pools.TTLS)
        )
        return Put(**fact, value=value, keywords=keywords)

    def delete(self) -> Step:
        return Delete(**self._fact())

    def life_of_a_fact(self) -> list[Step]:
        """Chance alone seldom brings a deadline, a wait and a read together on one key."""
        fact = self._fact()
        steps: list[Step] = [Put(**fact, keywords={"ttl": self.pick(pools.TTLS)})]
        for _ in range(2):
            steps += [self.set_fact(fact)] if self.one_in(3) else []
            steps += [Wait(seconds=self.pick(pools.WAITS)), *self.read_facts(fact)]
        return steps

    def read_facts(self, fact: dict[str, Any] | None = None) -> list[Step]:
        if not self.can("facts"):
            return []
        method = self.pick([one for one in ("get", "load", "keys") if self.can(one)])
        fact = fact or self._fact()
        if method == "keys":
            return [Keys(second=fact["second"], user=fact["user"])]
        return [ReadFact(**fact, method=method)]
