"""Where an erased fact's canary turns up other than in a read: in requests, tables and files."""

import re
import time
from collections.abc import Callable, Iterable, Sequence

from recallcheck.driver.batching import fetch_all
from recallcheck.driver.interface import TEMPORARY_PREFIX
from recallcheck.hosting.service import folder_of
from recallcheck.model.canaries import Fact, canaries_in, text_of
from recallcheck.model.embedders import COMMONEST, WordEmbedder
from recallcheck.model.errors import Unsupported
from recallcheck.oracle import needles
from recallcheck.oracle.recall import expect_recall, remember
from recallcheck.oracle.scene import Scene, expectation, expectation_with_writes
from recallcheck.oracle.steps import Violation
from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.runtime import places
from recallcheck.runtime.remains import Needle, Search, Trace
from recallcheck.stores.codec import fact_owner, memory_owner

__tracebackhide__ = True

_WIDTHS = (128, 256, 384, 512, 768, 1024, 1536, 3072)  # that a store may ask the provider for
_POLL_SECONDS = 0.25
_MOST_PLACES = 6
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A number, a digest, or a word with digits inside it. `sqlite3` and `level0` are none of these.
_VARYING = re.compile(
    rf"{TEMPORARY_PREFIX}[0-9a-f]+|{_UUID}|tmp\w{{8}}|"
    r"(?<![a-z0-9])(?:[0-9]+|[0-9a-f]{6,}|[a-z]*[0-9]+[a-z][a-z0-9]{3,}|[a-z]+[0-9]{3,})(?![a-z0-9])",
    re.IGNORECASE,
)
_SQLITE_FIX = (
    "Set PRAGMA secure_delete = ON on each connection. With a write-ahead log, also run "
    "PRAGMA wal_checkpoint(TRUNCATE) after a delete."
)


def _written(scene: Scene) -> list[str]:
    reference = scene.reference
    values = [text_of(value) for *_, value in reference.facts_written]
    return [*(memory.content for memory in reference.written), *values]


def _live(scene: Scene) -> set[str]:
    reference = scene.reference
    texts = [m.content for user in reference.users() for m in reference.memories(user).values()]
    for user in reference.fact_users():
        texts += [text_of(reference.get(user, key)) for key in reference.keys(user)]
    return set(canaries_in(" ".join(texts)))


def _erased(scene: Scene) -> set[str]:
    return set(canaries_in(" ".join(_written(scene)))) - _live(scene)


# Requests


def _requests(scene: Scene) -> dict[str, list[str]]:
    """The texts so far, by who got them."""
    requests = {"env.embedder": list(scene.endpoint.sent)}
    if (script := scene.script) is not None:
        requests["the provider's embedder"] = list(script.embedded)
        requests["the model"] = [prompt for prompt, _ in list(script.exchanges)]
    return requests


def need_requests(scene: Scene) -> None:
    """Unless what is live was seen on its way out, silence afterwards would prove nothing."""
    if not any(canaries_in(text) for texts in _requests(scene).values() for text in texts):
        raise Unsupported("the store sends no text to an embedder or a model of the run's")


@expectation_with_writes
def expect_not_resent(
    scene: Scene, text: str, reopen: bool = False, user: str | None = None
) -> None:
    """Tell a new fact and ask for it. No request on the way holds anything that was erased."""
    user, erased, before = scene.user if user is None else user, _erased(scene), _requests(scene)
    if reopen:
        scene.reopen()
    remember(scene, user, text)
    call, after = scene.last_call, _requests(scene)
    if (fact := Fact.of(text)) is not None:
        try:
            _patiently(scene, lambda: expect_recall(scene, fact.question, user))
        except Violation as broken:
            if not reopen or broken.anomaly is not Anomaly.UNDEAD:
                raise
            # Its cause would be misjudged here, where the reopen is no step of its own.
            raise Unsupported("a reopen undoes the delete, which other checks report") from None
    # While it waits for a late write, the scene itself searches by the texts that should be gone.
    asked = after if scene.settling and not scene.target.is_layer else _requests(scene)
    for requests, during in (after, call), (asked, scene.last_call):
        for receiver, texts in reversed(requests.items()):
            if sent := erased.intersection(canaries_in(" ".join(texts[len(before[receiver]) :]))):
                scene.last_call = during
                detail = f"a request to {receiver} holds what was erased before"
                raise scene.violation(Anomaly.RESENT, detail, "nothing erased", min(sent))


def _patiently(scene: Scene, judge: Callable[[], None], pause: float = 0.02) -> None:
    """Within another step an expectation is made only once, whatever is still on its way."""
    while scene.settling is not None and scene.settling.is_under_way():
        try:
            return judge()
        except Violation as violation:
            if violation.harm is Harm.LEAK:
                raise
        time.sleep(pause)
    return judge()


# Tables and files


def _needles(scene: Scene, canaries: Iterable[str]) -> list[Needle]:
    """Each is labelled with its canary, and then `text` or `vector`."""
    found: list[Needle] = []
    embedded = set(scene.script.embedded) if scene.script is not None else set()
    for canary in sorted(canaries):
        found += needles.of_text(f"{canary} text", canary)
        planted = list(scene.embedder.vectors.items())
        vectors = [vector for text, vector in planted if canary in canaries_in(text)]
        for text in (text for text in embedded if canary in canaries_in(text)):
            vectors += [WordEmbedder(width, COMMONEST).embed(text) for width in _WIDTHS]
        for vector in vectors:
            found += needles.of_vector(f"{canary} vector", vector)
    return found


def _search(scene: Scene, wanted: Sequence[Needle], within: str) -> Search:
    search, only_tables = Search(wanted), within == "tables"
    target, driver, env = scene.target, scene.opened.driver, scene.env
    if driver is None or target.server is None:
        service = folder_of(getattr(getattr(target, "host", None), "source", None))
        places.in_folder(search, service or env.directory, only_tables)
        if target.server is not None and env.url is not None:
            places.behind_url(search, target.server, env.url, env.name, only_tables)
    elif target.view == "native":
        places.in_engine_files(search, target.server, driver.collection.name, only_tables)
    elif not only_tables:
        raise Unsupported("what an engine's files keep is its own doing: see its native view")
    if driver is not None and only_tables:
        driver = scene.store._driver  # the first one's connection ends at a reopen
        for user in {*scene.reference.users(), *scene.reference.fact_users()}:
            for owner in memory_owner(user.encode()), fact_owner(user.encode()):
                keys = [one.key for one in driver.listing(owner)]
                search.table("", driver.collection.name, fetch_all(driver, owner, keys))
    if only_tables:
        search.traces = {trace for trace in search.traces if trace.table}
    return search


def need_traces(scene: Scene, canaries: Sequence[str], within: str) -> None:
    """Unless they can be found before they are erased, not to find them afterwards says nothing."""
    wanted = _needles(scene, canaries)
    search = _search(scene, [one for one in wanted if one.label.endswith("text")], within)
    if not search.traces:  # vectors take far longer to search for
        if scene.target.view == "custom" and scene.has("second_handle"):
            scene.reopen()  # for a store that writes only as it closes
        search = _search(scene, wanted, within)
    if not search.traces:
        why = f"before any delete, the store's data is in no {within} that the run can read"
        raise Unsupported(search.gaps[0] if search.gaps else why)
    if unseen := set(canaries) - {trace.label.split()[0] for trace in search.traces}:
        scene.observed["never_found"] = f"{len(unseen)} of {len(canaries)} facts"


@expectation
def expect_no_remains(scene: Scene, within: str) -> None:
    """Nothing erased is in a live row of the `"tables"`, or anywhere in the `"files"`."""

    def judge() -> None:
        search = _search(scene, _needles(scene, _erased(scene)), within)
        if search.traces:
            raise _remains(scene, search.traces, within)
        if search.gaps:
            raise Unsupported(search.gaps[0])

    _patiently(scene, judge, _POLL_SECONDS)


def _remains(scene: Scene, traces: set[Trace], within: str) -> Violation:
    """It names one place: text before a vector, and in files what the tables would not show."""

    def weight(trace: Trace) -> tuple[bool, bool, str]:
        return trace.label.endswith("vector"), bool(trace.table), _place(scene, trace)

    held: dict[str, set[str]] = {}
    for trace in (ordered := sorted(traces, key=weight)):
        held.setdefault(_place(scene, trace), set()).add(trace.label.split()[1])
    kept = {place: " and ".join(sorted(held[place])) for place in list(held)[:_MOST_PLACES]}
    first, place = ordered[0], next(iter(kept))
    got = "; ".join(f"{what} in {where}" for where, what in kept.items())
    scene.last_call = f"a search of the {within}"
    how = "a live row" if first.table else "a file"
    detail = f"{how} still holds the {kept[place]} of what was erased"
    canaries = sorted({trace.label.split()[0] for trace in traces})
    facts = {"place": place, "kept": kept, "canaries": canaries}
    violation = scene.violation(Anomaly.REMAINS, detail, "no trace", got, **facts)
    # The connection to an engine's own database is not its user's to set.
    can_scrub = first.in_sqlite and scene.target.view == "custom"
    cause = "kept_row" if first.table else "leftover_bytes" if can_scrub else "kept_in_file"
    return violation.with_evidence(cause=cause, fix=_SQLITE_FIX if can_scrub else "")


def _place(scene: Scene, trace: Trace) -> str:
    file, table = _steady(scene, trace.file), _steady(scene, trace.table)
    if table == "*" and not file:
        return "the store's own table or collection"
    if trace.table:
        return f"the table {table} of {file}" if file else f"the table or collection {table}"
    if trace.in_sqlite and not file.endswith(("-wal", "-journal")):
        return f"the free space of {file}"
    return f"the file {file}"


def _steady(scene: Scene, name: str) -> str:
    """With `*` for whatever differs from run to run, or may be someone's words."""
    facts = filter(None, map(Fact.of, _written(scene)))
    words = {word.lower() for fact in facts for word in (fact.canary, fact.subject.split()[0])}
    parts = []
    for part in name.replace(scene.env.name, "*").split("/"):
        if any(word in part.lower() for word in words):
            part = "*" + "".join(re.findall(r"\.[a-z]{1,5}$", part))
        parts.append(re.sub(r"\*([-_.]?\*)+", "*", _VARYING.sub("*", part)))
    return re.sub(r"[^A-Za-z0-9*/._ -]", "?", "/".join(parts))[-80:]
