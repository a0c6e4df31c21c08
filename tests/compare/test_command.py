"""The verdict, the options and the outputs of `recallcheck compare`."""

import shutil

import pytest

from recallcheck.compare.specs import engine_spec
from recallcheck.runtime.choice import ServerOptions


@pytest.mark.parametrize(("limit", "status"), [("0", 1), ("24.9", 1), ("25", 0), ("25%", 0)])
def test_max_changed_is_a_share_of_the_queries(compare, limit, status):
    memories = [*compare.ladder(), compare.memory("x", 0.5, user="bob")]
    queries = [compare.query("bob")] * 3 + [compare.query()]
    found = compare(memories, queries, "Exact MissesB", "--max-changed", limit)
    assert (found.status, found.data["memories"], found.data["queries"]) == (status, 6, 4)
    assert [user["user_id"] for user in found.data["users"]] == ["ann"]


@pytest.mark.parametrize(("targets", "lost"), [("MissesB memory", "d"), ("memory MissesB", "b")])
def test_the_first_target_is_before_whichever_its_flag(compare, targets, lost):
    found = compare(compare.ladder(), [compare.query()], targets)
    assert found.changes[0] == ("lost", lost, "index miss")
    assert found.data["before"].endswith(targets.split()[0])


def test_a_loss_on_any_later_target_counts(compare):
    found = compare(compare.ladder(), [compare.query()], "memory memory MissesB")
    assert found.status == 1
    assert list(found.data["results"][0]["engines"])[:2] == ["memory", "memory#2"]


@pytest.mark.parametrize(("target", "status"), [("Exact", 0), ("MissesB", 1), ("Empty", 1)])
def test_a_lone_target_is_held_to_the_exact_answers(compare, target, status):
    found = compare(compare.ladder(), [compare.query()], target)
    assert (found.status, found.data["before"]) == (status, "exact")


@pytest.mark.parametrize(
    ("targets", "options", "status"),
    [
        ("Empty Empty", [], 3),
        ("Empty Exact", [], 3),
        ("Empty Exact Empty", [], 3),
        ("memory:threshold=0.99 memory", [], 3),
        ("Rescaled", ["--min-score", 0.92], 3),  # "before" is the exact answers
        ("Empty Exact", ["--fail-on", "any", "--max-changed", 100], 3),
        ("Empty Exact", ["--fail-on", "any"], 1),
        ("Exact Exact Empty", ["--max-changed", 100], 1),
        ("Empty", ["--max-changed", 100], 1),
    ],
)
def test_a_side_that_recalls_nothing_is_never_a_go(compare, targets, options, status):
    found = compare(compare.ladder(), [compare.query()], targets, *options)
    assert (found.status, found.data["verdict"]) == (status, {1: "no-go", 3: "none"}[status])


@pytest.mark.parametrize("fail_on", ["lost", "any"])
@pytest.mark.parametrize("targets", ["Exact Empty", "Exact MissesB", "MissesB"])
def test_queries_with_nothing_to_lose_do_not_dilute_the_share(compare, targets, fail_on):
    memories = [*compare.ladder(), compare.memory("x", 0.5, user="bob")]
    idle = [
        compare.query("absent"),
        compare.query(where={"a": 1}),
        compare.query(embedding=[-1, 0]),
    ]
    queries = [compare.query(), compare.query("bob"), *idle * 100]
    options = "--min-score", 0, "--fail-on", fail_on, "--max-changed", 5
    found = compare(memories, queries, targets, *options)
    assert found.status == 1
    assert " of 2 queries (" in found.data["reason"]
    assert "300 more recalled nothing" in found.data["reason"]


def test_queries_that_only_gain_do_not_dilute_the_losses(compare):
    memories = [*compare.ladder(), compare.memory("b", 0.5, user="bob")]
    queries = [compare.query(), *[compare.query("bob")] * 30]
    targets = "MissesB memory"  # "ann" loses the memory that stood in for b
    assert compare(memories, queries, targets, "--max-changed", 5).status == 1


def test_a_filter_that_matches_nothing_is_noted(compare):
    queries = [compare.query(), compare.query(where={"kind": "Note"})]
    found = compare(compare.ladder(kind="note"), queries, "Exact Exact")
    assert "the filter of 1 of 2 queries" in found.out


def test_the_second_build_is_measured(compare):
    found = compare(compare.ladder(), [compare.query()], "Unsteady Exact")
    assert found.data["rebuild"]["lost"] == 1
    assert "Unsteady, 1 query lost a memory" in found.out


@pytest.mark.parametrize("store", ["Narrow", "Uuids", "memory"])
def test_a_target_gets_each_rows_own_vector_and_answers_in_the_exports_ids(compare, store):
    memories = [row | {"content": "a private question"} for row in compare.ladder(kind="note")]
    found = compare(memories[::-1], [compare.query()], store, "--min-score", 0.75)
    assert list(found.data["results"][0]["engines"].values()) == [["a", "b"]]


def test_with_no_exact_equivalent_the_nearest_keeps_as_many(compare):
    memories = [compare.memory("a", 0.9, 2), compare.memory("b", 0.5)]
    found = compare(memories, [compare.query()], "memory:threshold=0.7 memory:metric=dot")
    equivalent = found.data["targets"][1]["equivalent"]
    assert (equivalent["exact"], 0.5 < equivalent["threshold"] < 1.8) == (False, True)


def test_text_is_shown_only_on_request(compare):
    queries = [compare.query(where={"kind": "private kind"})]
    memories = compare.ladder(kind="private kind")
    found = compare(memories, queries, "Exact MissesB")
    assert "private" not in found.out + found.err + found.page + str(found.data)
    found = compare(memories, queries, "Exact MissesB", "--show-text")
    for output in found.out, found.page, str(found.data):
        assert "private words of b" in output
        assert "a private question" in output


def test_an_unreadable_export_leaves_no_old_go(compare):
    assert compare(compare.ladder(), [compare.query()], "Exact Exact").status == 0
    found = compare(compare.ladder() * 2, [compare.query()], "Exact Exact")
    assert (found.status, list(found.folder.iterdir())) == (2, [])


def test_a_failed_target_leaves_no_old_go_and_quotes_nothing(compare):
    assert compare(compare.ladder(), [compare.query()], "Exact Exact").status == 0
    found = compare(compare.ladder(), [compare.query()], "Exact Quotes")
    assert (found.status, list(found.folder.iterdir())) == (3, [])
    assert "Quotes could not run: RuntimeError: no room for [text]... at http://***@db" in found.err


@pytest.mark.parametrize(
    ("store", "content", "left"),
    [
        ("QuotesAHit", "I was diagnosed with asthma last spring.", "'[text]', {'to': ['[text]']}"),
        ("QuotesAHit", "I am ill.", "'[text]', {'to': ['[text]']}"),
        ("QuotesAWord", "I was diagnosed with asthma", "[text]"),
        ("QuotesAsJson", "我去年春天确诊了哮喘", '"[text]"'),
    ],
)
def test_an_error_quotes_no_stored_or_escaped_text(compare, store, content, left):
    memories = compare.ladder(content=content, to=["ann@example.org"])
    found = compare(memories, [compare.query()], store)
    assert found.status == 3
    assert found.err.endswith(f"ValueError: bad row {left}\n")


@pytest.mark.parametrize(
    ("store", "where", "cause"),
    [("NeverEmbeds", None, "never called env.embedder"), ("Narrow", {"a": 1}, "takes no `where`")],
)
def test_a_store_that_cannot_replay_the_queries_gets_no_verdict(compare, store, where, cause):
    found = compare(compare.ladder(a=1), [compare.query(where=where)], f"{store} Exact")
    assert (found.status, cause in found.err) == (3, True)


HOSTILE = '"><script>alert(1)</script>\x1b[2J\nGO\u202e'


def hostile_run(compare):
    memories = [row | {"content": row["id"] + HOSTILE} for row in compare.ladder(user=HOSTILE)]
    memories[3]["id"] = HOSTILE
    return compare(memories, [compare.query(HOSTILE, id=HOSTILE)], "Exact MissesB", "--show-text")


def test_ids_and_text_stay_text(compare):
    found = hostile_run(compare)
    assert [bad for bad in ("<script", "\x1b", "\u202e") if bad in found.page] == []
    assert [bad for bad in ("\x1b", "\nGO", "\u202e") if bad in found.out] == []
    assert found.data["results"][0]["user_id"] == HOSTILE


@pytest.mark.browser
def test_the_page_draws_the_loss_and_fits_a_phone(compare):
    from playwright.sync_api import sync_playwright

    address, requests = (hostile_run(compare).folder / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert page.locator("h1").inner_text().startswith("1 query lost a memory, 1 gained one")
        assert page.locator(".wing.lost i").bounding_box()["width"] > 20
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.locator("a.square.both").click()
        assert "lost b: index miss" in page.locator(":target").inner_text()
    assert set(requests) == {address}


@pytest.mark.parametrize(
    ("targets", "options", "cause"),
    [
        ("", [], "name the targets"),
        ("mongo", [], "unknown engine"),
        ("memory:metric=manhattan", [], "metric must be one of"),
        ("memory:metric", [], "NAME=VALUE"),
        ("memory:metric=l2,Metric=dot", [], "twice"),
        ("memory:ef=10", [], "has no setting ef"),
        ("memory:threshold=nan", [], "finite"),
        ("memory:threshold=75", [], "never above 1"),
        ("chroma:image=x,runtime=embedded", [], "image is for containers"),
        ("memory:metric=l2", ["--min-score", "0.5"], "never above 0"),
        ("memory memory:metric=l2", ["--min-score", "0.5"], "a threshold= of its own"),
        ("memory", ["--min-score", "nan"], "finite"),
        ("memory", ["--max-changed", "nan"], "from 0 to 100"),
        ("memory", ["--top-k", "0"], "--top-k"),
        ("memory", ["--on", "qdrant"], "--on"),
        ("memory", ["--column", "body"], "FIELD=COLUMN"),
        ("Absent", [], "has no Absent"),
    ],
)
def test_a_wrong_call_is_named(compare, targets, options, cause):
    memories = [compare.memory("a", 0.9), compare.memory("b", 0.8, length=2)]
    found = compare(memories, [compare.query()], targets, *options)
    assert (found.status, found.folder.exists()) == (2, False)
    assert cause in found.err


def test_an_input_is_never_overwritten(compare, tmp_path):
    (tmp_path / "out").mkdir()
    (export := tmp_path / "out" / "compare.json").write_text('{"text": "a", "vector": [1, 0]}')
    found = compare(export, [compare.query()], "memory")
    assert (found.status, found.data["text"]) == (2, "a")
    assert "overwrite the input" in found.err


def test_a_targets_name_has_no_credentials():
    spec = engine_spec(
        "pgvector:url=postgresql://u:hunter2@127.0.0.1:1/db?password=x,m=8", ServerOptions()
    )
    assert spec.name == "pgvector:url=postgresql://127.0.0.1:1/db,m=8"


@pytest.mark.semantic
def test_a_model_embeds_what_has_no_vector(compare):
    memories = [{"text": "Invoices are due monthly."}, {"text": "My cat is called Miso."}]
    queries = [{"query": "What is the name of my pet?"}]
    found = compare(memories, queries, "memory", "--model", "Xenova/all-MiniLM-L6-v2")
    assert (found.status, found.data["results"][0]["expected"]) == (0, ["row-2", "row-1"])
    memories[0]["embedding"] = [1.0] * 384
    found = compare(memories, queries, "memory", "--model", "Xenova/all-MiniLM-L6-v2")
    assert "may not be the model that made the file's vectors" in found.out
