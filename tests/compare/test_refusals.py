"""A refusal names the keys that it saw, and doing what it says loads the export."""

import json
import re
import shlex

import pytest

from recallcheck.compare import json_records
from recallcheck.model import limits

TEXTS = {"a": "private words", "b": "more private words"}
VECTORS = {"a": [1, 0.5], "b": [0.5, 1]}


def pinecone(text="text", ids="ab", **more):
    """The reply to GET /vectors/fetch."""
    vectors = {
        one: {"id": one, "values": VECTORS[one], "metadata": {text: TEXTS[one], **more}}
        for one in ids
    }
    return {"vectors": vectors, "namespace": "ann", "usage": {"readUnits": 1}}


def weaviate(named=False):
    """The reply to GET /v1/objects?include=vector."""
    objects = [
        {"class": "Memory", "creationTimeUnix": 1706779800000, "id": one, "vectorWeights": None}
        | {"properties": {"content": text, "user_id": "ann"}}
        | ({"vectors": {"default": VECTORS[one]}} if named else {"vector": VECTORS[one]})
        for one, text in TEXTS.items()
    ]
    return {"deprecations": [], "objects": objects, "totalResults": 2}


def assert_loaded(found):
    assert found.status == 0, found.err
    assert (found.data["memories"], found.data["results"][0]["expected"]) == (2, ["a", "b"])


@pytest.mark.parametrize(
    ("pages", "flags"),
    [
        ([pinecone(user_id="ann")], "records=vectors embedding=values"),
        ([pinecone(ids=one, user="ann") for one in "ab"], "records=vectors embedding=values"),
        ([weaviate()], "records=objects metadata=properties"),
        ([weaviate(named=True)], "records=objects metadata=properties embedding=vectors"),
    ],
)
def test_following_each_message_loads_a_vendors_reply(compare, pages, flags):
    options = []
    for _ in flags.split():
        found = compare(pages, [compare.query()], "memory", *options)
        said = " ".join(found.err.split())
        assert (found.status, "it has no text" in said, "private" in said) == (2, False, False)
        options += shlex.split(re.search(r", pass (--column \w+=\w+)", said)[1])
    assert options[1::2] == flags.split()
    assert_loaded(compare(pages, [compare.query()], "memory", *options))


def test_the_text_and_the_user_are_among_the_keys_that_are_named(compare):
    pages, options = [pinecone("chunk")], []
    for flag, key, advice in [
        ("records=vectors", "'vectors', 'namespace', 'usage'", "records=vectors"),
        ("content=chunk", "'chunk'", "content=COLUMN"),
        ("user_id=namespace", "'namespace'", "user_id=COLUMN"),
        ("embedding=values", "'values'", "embedding=values"),
    ]:
        said = " ".join(compare(pages, [compare.query()], "memory", *options).err.split())
        assert (key in said, f"--column {advice}" in said) == (True, True), said
        options += ["--column", flag]
    assert_loaded(compare(pages, [compare.query()], "memory", *options))


def test_records_by_id_and_wrapped_queries(compare):
    by_id = {one: {"text": TEXTS[one], "vector": VECTORS[one], "user": "ann"} for one in TEXTS}
    files = [{"kept": by_id, "items": [], "n": 2}], [{"asked": [compare.query()], "n": 1}]
    assert "--query-column records=asked" in " ".join(compare(*files, "memory").err.split())
    options = "--column", "records=kept", "--query-column", "records=asked"
    assert_loaded(compare(*files, "memory", *options))


@pytest.mark.parametrize("reply", [pinecone(user="ann"), weaviate()], ids=["object", "list"])
def test_a_long_reply_is_not_refused_as_one_long_record(compare, monkeypatch, reply):
    monkeypatch.setattr(json_records, "RECORD_CHARACTERS", 190)
    said = " ".join(compare([reply], [compare.query()], "memory").err.split())
    assert re.search("keys include .*'(vectors|objects)'.*--column records=COLUMN", said)
    flags = ["records=objects", "metadata=properties"]
    flags = flags if "objects" in reply else ["records=vectors", "embedding=values"]
    assert_loaded(compare([reply], [compare.query()], "memory", *(f"--column={f}" for f in flags)))


WIDE = {"text": "a", "values": [0.123456789] * (limits.METADATA_BYTES // 10)}
MANY = {"my private words": 1, "\x1b[2J": 1} | {f"k{n}": 1 for n in range(500)}


@pytest.mark.parametrize(
    ("name", "content", "flag", "words"),
    [
        ("m.json", weaviate(), "records=object", "no list or object for .* 'objects', 'totalRe"),
        ("m.json", pinecone(), "records=usage", "'usage' is no list of records.*'readUnits'"),
        ("m.json", {"items": [], "rows": []}, "", "both .* choose with --column records=COLUMN"),
        ("m.json", {"text": {"a": 1}, "body": "b"}, "", "an object where .*'text', 'body'"),
        ("m.json", WIDE, "", "metadata .* pass --column embedding=values"),
        ("m.json", MANY, "", "keys are 'k0', .*'k19', 482 not shown$"),
        ("m.json", {"a;b c": [{"text": "a"}]}, "", "pass --column 'records=a;b c'"),
        ("m.json", {"text": "a", "kye": 1}, "id=key", "no row has .* keys are 'text', 'kye'"),
        ("m.csv", "Title\nid;body\n1;a, b, c\n", "", "content=COLUMN. .* has 'id', 'body'$"),
        ("m.csv", "1,private words\n", "", "has 2 not shown$"),
        ("m.csv", "text\na\n", "records=rows", "it is a table"),
    ],
)
def test_a_refusal_has_the_cause_the_keys_and_the_flag(compare, name, content, flag, words):
    (path := compare.folder / name).write_text(content if "csv" in name else json.dumps(content))
    found = compare(path, [compare.query()], "memory", *(["--column", flag] if flag else []))
    assert found.status == 2
    assert re.search(words, " ".join(found.err.split())), found.err
