"""The few users, ids, texts, times and values of one example, and steps drawn from them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from recallcheck.model.values import Hit, Memory
from recallcheck.oracle.awkward import PLAIN_NAME, PLAIN_TEXT, RESERVED
from recallcheck.oracle.filter_readings import is_debatable
from recallcheck.oracle.reference import ORDERS
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import Step
from recallcheck.oracle.vectors import axes
from recallcheck.programs import pools

Steps = Iterator[Step]
T = TypeVar("T")

_SIZES = (1, 2, 3, 10)
_MOST_WALKED = 20  # memories, to which each walk with inserts adds more


class Draws:
    """No draw depends on what the store answered, so a seed always gives the same steps."""

    def __init__(self, scene: Scene) -> None:
        self._rng, self._scene = scene.rng, scene
        for text, vector in pools.VECTORS.items():
            scene.embedder.plant(text, axes(*vector))
        self.two_handles = scene.has("second_handle") and self.one_in(3)
        users = self._names(pools.USERS, 2) if scene.has("text_users") else pools.UUIDS[:2]
        if scene.target.keeps_old_data:
            users = [scene.user_named(user) for user in users]
        self.users = [users[0], *users]  # most calls are one user's, who gets enough to page
        self.ids = self._names(pools.NAMES, 5) if scene.has("text_ids") else pools.UUIDS
        self.keys = self._names(pools.NAMES, 2)
        self.tags = self._names(pools.NAMES, 2)
        self.times = self.some(pools.TIMES, 3)
        families = [list(pools.PLAIN_TEXTS), list(pools.PLAIN_TEXTS), list(pools.ODD_TEXTS)]
        families += [list(pools.FINE_TEXTS)] if scene.exact else []
        families = families if scene.has("ranking") else [pools.WORDY_TEXTS]
        self.texts = [self.pick(self.pick(families)) for _ in range(4)]
        self.texts_taken = [text for text in self.texts if text != pools.NUL or scene.exact]
        self.queries = ["east", *self.texts_taken]
        self.scalars = self.some(self.pick(pools.SCALAR_FAMILIES), 3)
        self.scalars += [pools.NUL] * (scene.exact and self.one_in(8))
        self.nested = self.pick(pools.NESTED)

    def can(self, *features: str) -> bool:
        return self._scene.has(*features)

    def kinds_of_step(self) -> list[Callable[[], Steps]]:
        """Independent draws, for breadth. An example has two in three of the kinds."""

        def each(*draws: Callable[[], Steps]) -> Callable[[], Steps]:
            return lambda: (step for draw in draws for step in draw())

        def searches(*wanted: str) -> Callable[[], Steps]:
            return each(*[partial(self.search, *wanted)] * 3)

        read, everything = self.read_memories, each(self.read_memories, self.read_facts)
        kinds = {
            "insert_batch forget": each(self.forget, read),
            "insert_batch update": each(self.update, read),
            "insert_batch forget_where metadata": each(self.forget_where, read),
            "insert_batch search": searches(),
            "insert_batch search ranking metadata where": searches("where"),
            "insert_batch search metric_scores given_times half_life": searches("half_life"),
            "insert_batch recall_after": self.interrupted_walk,
            "insert_batch search metadata where": self.lend_a_filter,
            "forget_user": each(self.forget_user, everything),
            "text_users": each(self.as_nobody, everything),
            "facts": each(self.set_fact, self.set_fact, self.read_facts),
            "facts delete": each(self.delete, self.read_facts),
            "facts put ttl": self.life_of_a_fact,
            "second_handle": each(self.reopen, everything),
        }
        if self._scene.settling is not None:  # a walk cannot be made again from its middle
            del kinds["insert_batch recall_after"]
        chosen = [one for needs, one in kinds.items() if self.can(*needs.split())]
        always = [each(self.insert, read)] * 2 if self.can("insert_batch") else [everything]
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

    def _step(self, action: str, **given: Any) -> Step:
        """For any user, unless one is given, and on either handle."""
        handle = 2 if self.two_handles and self.one_in(2) else 1
        user = {} if action == "insert_batch" else {"user": self.pick(self.users)}
        return Step(action, user | given, handle)

    def _live(self, user: str) -> dict[str, Memory]:
        return self._scene.reference.memories(user)

    def _is_clear(self, user: str, where: Mapping[str, Any]) -> bool:
        """Whether every filter language reads it alike."""
        doubles, live = self._scene.target.has_only_doubles, self._live(user).values()
        return self._scene.exact or not any(is_debatable(where, m.metadata, doubles) for m in live)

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
            if self.one_in(12):  # it claims to be another user's
                extras["metadata"][self.pick(RESERVED[:2])] = self.pick(self.users)
        return Memory(
            memory_id=self.pick(self.ids),
            user_id=self.pick(self.users),
            content=self.pick(self.texts),
            created_at=self.pick(self.times),
            **extras,
        )

    def insert(self) -> Steps:
        batch: list[Memory] = []
        for _ in range(self.pick((1, 2, 3, 6))):
            if self._is_allowed(memory := self._memory(), batch):
                batch.append(memory)
        if not self._scene.exact and any(memory.content == pools.NUL for memory in batch):
            yield self._step("insert_batch", memories=batch).giving(may_be_refused=True)
        elif batch:
            yield self._step("insert_batch", memories=batch)

    def _is_allowed(self, memory: Memory, batch: Sequence[Memory]) -> bool:
        """A store that assigns ids may take equal texts for one memory, as in the contract."""
        if self.can("replace"):
            return True
        own = [m for m in batch if m.user_id == memory.user_id]
        if self.can("given_ids"):
            return memory.memory_id not in {
                *self._live(memory.user_id),
                *(m.memory_id for m in own),
            }
        said = {m.content for m in (*own, *self._live(memory.user_id).values())}
        return memory.content not in said and all(m.memory_id != memory.memory_id for m in batch)

    def forget(self) -> Steps:
        ids = [self.pick(self.ids) for _ in range(self.pick((1, 2, 1, 3, 0)))]
        yield self._step("forget", ids=ids)

    def forget_user(self) -> Steps:
        yield self._step("forget_user")

    def update(self) -> Steps:
        step = self._step("update", id=self.pick(self.ids))
        content = self.pick([None, *(text for text in self.texts if text != pools.NUL)])
        said = {memory.content for memory in self._live(step.given["user"]).values()}
        if content is not None and (self.can("given_ids") or content not in said):
            step = step.giving(content=content)
        has_tags = self.can("metadata") and self.one_in(2)
        yield step.giving(metadata=self._tagged(self.scalars)) if has_tags else step

    def forget_where(self) -> Steps:
        step = self._step("forget_where", where=(where := self._filter()))
        if where and self._is_clear(step.given["user"], where):
            yield step

    def reopen(self) -> Steps:
        if self.one_in(3):
            yield from (Step("reopen"), Step("open"))

    def lend_a_filter(self) -> Steps:
        user, other = self.some(self.users[1:], 2)
        where = self.pick([{}, {"side": "a"}])
        yield self._step("expect_filter_untouched", user=user, other=other, where=where)

    def as_nobody(self) -> Steps:
        for by in filter(self.can, ("search", "recall_page", "keys", "get", "load")):
            yield Step("expect_nothing", {"user": "", "by": by, "key": self.keys[0]})
        removals: dict[str, Any] = {"forget_user": {}, "delete": {"key": self.keys[0]}}
        removals |= {"forget": {"ids": list(self.ids)}} if self.can("given_ids") else {}
        for method in filter(self.can, removals):
            yield Step(method, {"user": "", **removals[method]}, refusable=True)

    def _paging(self, action: str, **given: Any) -> Step:
        by = given.get("by", "recall_page" if action == "expect_page" else "recall_after")
        has_both = self.can("sort_order") and by not in self._scene.target.shape.newest_first_only
        order = self.pick(("desc", "asc")) if has_both else "desc"
        return self._step(action, **{"size": self.pick(_SIZES), "order": order} | given)

    def _walk(self, by: str) -> Steps:
        step = self._paging("expect_walk", by=by, whole=True)
        filters = self.can("timeline_where", "where", "metadata") and self.one_in(3)
        if filters and self._scene.target.view != "native":
            where = self._filter()
            is_fair = where and self._is_clear(step.given["user"], where)
            step = step.giving(where=where) if is_fair else step
        yield step

    def page(self) -> Steps:
        if self.can("given_ids", "given_times") and self.one_in(2):
            yield self._paging("expect_page", page=self.pick((1, 2, 3, 4)))
        else:
            yield from self._walk("recall_page")

    def interrupted_walk(self) -> Steps:
        """A page holds more than is written after it, or the walk might never end."""
        changes = {"insert": (), "forget": ("forget",), "rewrite": ("replace", "given_times")}
        change = self.pick([name for name, needs in changes.items() if self.can(*needs)])
        user, size = self.pick(self.users), 4 if change == "insert" else self.pick((1, 2, 3))
        if (lacking := size + 2 - len(self._live(user))) > 0:
            yield self._step("insert_batch", memories=self._scene.memories(lacking, user_id=user))
        if len(self._live(user)) < _MOST_WALKED:
            yield self._paging("expect_walk_despite", user=user, change=change, size=size)

    def search(self, *wanted: str) -> Steps:
        if not self.can("ranking") or (not wanted and self.one_in(8)):
            yield self._step("expect_found", whole=True)
            return
        user, query = self.pick(self.users), self.pick(self.queries)
        offers: dict[str, Callable[[], Any]] = {"offset": lambda: self.pick((1, 2, 0, 5))}
        if self.can("metric_scores"):
            offers["min_score"] = lambda: self._threshold(user, query)
        if self.can("metadata"):
            offers["where"] = self._filter
        if self._scene.metric == "cosine" and self.can("given_times", "metric_scores"):
            offers["half_life"] = lambda: self.pick(pools.HALF_LIVES)
        if self.can("metadata") and self.one_in(3):
            offers["session_id"] = lambda: self.pick(self.keys)
        if self.can("given_times") and self.one_in(3):
            offers |= dict.fromkeys(("since", "until"), lambda: self.pick(self.times))
        keywords = self._keywords(**offers)
        keywords |= {name: offers[name]() for name in wanted if name in offers}
        if keywords.get("since") and keywords["since"] > keywords.get("until", keywords["since"]):
            del keywords["until"]
        where = keywords.get("where", {})
        # How a store reads plain equality is reported, as a convention.
        is_equality = not any(isinstance(one, dict | list) for one in where.values())
        eligible = {name: value for name, value in keywords.items() if name != "offset"}
        if (is_equality or self._is_clear(user, where)) and _is_fair(
            self._scene, user, query, eligible
        ):
            keywords |= {"top_k": self.pick((*_SIZES, 10)), "scores": self.can("metric_scores")}
            yield self._step("expect_search", user=user, query=query, whole=True, **keywords)

    def _threshold(self, user: str, query: str) -> float | None:
        edges: list[float | None] = [*pools.THRESHOLDS[self._scene.metric], None]
        if self._scene.exact:
            edges += [hit.score for hit in self._scene.reference.ranking(user, query)]
        return self.pick(edges)

    def read_memories(self) -> Steps:
        ways: dict[str, Callable[[], Steps]] = {"recall_page": self.page, "search": self.search}
        ways["recall_after"] = partial(self._walk, "recall_after")
        if usable := [draw for method, draw in ways.items() if self.can("insert_batch", method)]:
            yield from self.pick(usable)()

    # Facts

    def _fact(self) -> dict[str, Any]:
        return {"user": self.pick(self.users), "key": self.pick(self.keys)}

    def set_fact(self, fact: dict[str, Any] | None = None) -> Steps:
        given = (fact or self._fact()) | {"value": self.pick([*self.scalars, self.nested])}
        if not self.can("put") or (self.can("save") and self.one_in(3)):
            yield self._step("save", **given)
            return
        keywords = self._keywords(
            expected_version=lambda: self.pick((0, 1, 2, 3)), ttl=lambda: self.pick(pools.TTLS)
        )
        yield self._step("put", **given, **keywords)

    def delete(self) -> Steps:
        yield self._step("delete", **self._fact())

    def life_of_a_fact(self) -> Steps:
        """Chance alone seldom brings a deadline, a wait and a read together on one key."""
        fact = self._fact()
        yield self._step("put", **fact, value="x", ttl=self.pick(pools.TTLS))
        for _ in range(2):
            if self.one_in(3):
                yield from self.set_fact(fact)
            yield Step("wait", {"seconds": self.pick(pools.WAITS)})
            yield from self.read_facts(fact)

    def read_facts(self, fact: dict[str, Any] | None = None) -> Steps:
        if self.can("facts"):
            read, fact = (
                self.pick(list(filter(self.can, ("get", "load", "keys")))),
                fact or self._fact(),
            )
            if read == "keys":
                yield self._step("expect_keys", user=fact["user"])
            else:
                yield self._step("expect_fact", read=read, **fact)


def is_plain(call: Step) -> bool:
    """Whether no store has a reason to refuse it."""
    given, memories = call.given, call.memories
    keys = [(memory.user_id, memory.memory_id) for memory in memories]
    names = [*call.users, *given.get("ids", ()), *(one for _, one in keys)]
    names += [given[name] for name in ("id", "key") if name in given]
    tags = [given.get("where", {}), given.get("metadata", {}), *(m.metadata for m in memories)]
    names += [one for each in tags for pair in each.items() for one in pair]
    return (
        all(isinstance(name, str) and PLAIN_NAME.fullmatch(name) for name in names)
        and all(PLAIN_TEXT.fullmatch(memory.content) for memory in memories)
        and len(set(keys)) == len(keys)
        and given.get("ids") != []
    )


def _is_fair(scene: Scene, user: str, query: str, eligible: Mapping[str, Any]) -> bool:
    """Whether the search has one right answer, whatever arithmetic the store uses.

    Scores tie exactly or lie ten tolerances apart, from the threshold too.
    """
    decayed = eligible.get("half_life") is not None
    for better, worse in pairwise(scene.reference.ranking(user, query, **eligible)):
        if better.score != worse.score:
            # pow() is not exactly rounded, even in an exact view.
            margin = max(10 * scene.tolerance(better.score), 1e-11 * abs(better.score) * decayed)
            if better.score - worse.score <= margin:
                return False
        elif not (scene.exact or _tie_anywhere(scene, query, (better, worse), decayed)):
            return False
    if scene.exact or (edge := eligible.get("min_score")) is None:
        return True
    return all(
        abs(hit.score - edge) > 10 * scene.tolerance(edge)
        or (hit.score == edge and _is_unrounded(scene, query, hit))
        for hit in scene.reference.ranking(user, query, where=eligible.get("where"))
    )


def _tie_anywhere(scene: Scene, query: str, hits: Sequence[Hit], decayed: bool) -> bool:
    a, b = (hit.memory for hit in hits)
    are_twins = (scene.embedder.embed(a.content) == scene.embedder.embed(b.content)).all()
    if decayed and a.created_at != b.created_at:
        return hits[0].score < 0 and bool(are_twins)
    return bool(are_twins) or all(_is_unrounded(scene, query, hit) for hit in hits)


def _is_unrounded(scene: Scene, query: str, hit: Hit) -> bool:
    """Cosine divides by lengths, which is exact only along an axis."""
    if scene.metric != "cosine":
        return hit.score.is_integer()
    vectors = (scene.embedder.embed(text) for text in (query, hit.memory.content))
    return all((vector != 0).sum() == 1 for vector in vectors)
