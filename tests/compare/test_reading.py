"""Files as people and programs write them: the same export, or a refusal that says where."""

import json
from datetime import UTC, datetime

import pyarrow
import pyarrow.parquet
import pytest

from recallcheck import InvalidInput, Memory
from recallcheck.compare import records
from recallcheck.compare.export import Sources, read_export
from recallcheck.compare.records import RECORD_CHARACTERS
from recallcheck.compare.tables import table_records

WHEN = datetime(2024, 2, 1, 9, 30, tzinfo=UTC)
ISO = "2024-02-01T09:30:00Z"
ROWS = [
    {"id": "007", "user_id": "zoë", "content": 'a "b",\nc', "created_at": ISO, "rank": 1},
    {"id": "8", "user_id": "zoë", "content": "null", "created_at": ISO, "rank": 2},
]
VECTORS = [[0.5, -1.0], [0.25, 2.0]]
FULL = [row | {"embedding": vector} for row, vector in zip(ROWS, VECTORS, strict=True)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in FULL)
HEADER = "id,user_id,content,created_at,rank,embedding\n"
BODY = f'007,zoë,"a ""b"",\nc",{ISO},1,"[0.5, -1]"\n8,zoë,null,{ISO},2,"[0.25, 2]"\n'
CSV = HEADER + BODY
QUERY = '{"user_id": "zoë", "query": "q", "where": {"rank": 1}, "embedding": [1, 0]}'


def chroma(rows):
    metadatas = [{key: row[key] for key in ("user_id", "created_at", "rank")} for row in rows]
    lists = {"ids": "id", "embeddings": "embedding", "documents": "content"}
    found = {name: [row[key] for row in rows] for name, key in lists.items()}
    return json.dumps(found | {"metadatas": metadatas, "uris": None, "data": None})


def mem0(row):
    kept = {key: row[key] for key in ("id", "user_id", "created_at", "embedding")}
    return kept | {"memory": row["content"], "metadata": {"rank": row["rank"]}}


def delimited(delimiter):
    rows = [HEADER.strip().split(",")]
    rows += [["007", "zoë", '"a ""b"",\nc"', ISO, "1", "0.5 -1"]]
    rows += [["8", "zoë", "null", ISO, "2", "0.25 2"]]
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(name, content, queries=QUERY, **options):
        if content is not None:
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        (tmp_path / "queries").write_text(queries, "utf-8")
        sources = Sources(tmp_path / name, tmp_path / "queries", **options)
        return read_export(sources, lambda items, label, total: items)

    return read


def assert_is_the_export(export):
    [key] = export.queries[0].where
    assert export.memories == [
        Memory(
            memory_id=row["id"],
            user_id="zoë",
            content=row["content"],
            created_at=WHEN,
            metadata={key: row["rank"]},
        )
        for row in ROWS
    ]
    assert export.vectors.tolist() == VECTORS


SAME = {
    "clean.jsonl": LINES,
    "blank-crlf-bom.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "utf16.jsonl": LINES.encode("utf-16"),
    "lines.json": LINES,
    "list.json": json.dumps(FULL, indent=2),
    "no-suffix": json.dumps(FULL),
    "chroma.json": chroma(FULL),
    "chroma-pages.json": f"{chroma(FULL[:1])}\n{chroma(FULL[1:])}",
    "mem0.json": json.dumps({"results": list(map(mem0, FULL)), "relations": []}),
    "numeric-id.jsonl": LINES.replace('"8"', "8"),
    "other-names.jsonl": LINES.replace('"id"', '"memory_id"').replace("embedding", "vector"),
    "clean.csv": CSV,
    "bom-crlf.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16-no-bom.csv": CSV.encode("utf-16-be"),
    "semicolons.csv": "sep=;\n" + delimited(";"),
    "padded.csv": delimited(", "),
    "tabs.tsv": delimited("\t"),
    "header.csv": "ID, User ID ,TEXT,createdAt,Rank,Vector\n" + BODY,
    "title.csv": "Memory\nExported 2024, all users\n\n" + HEADER + ",,,,,\n\n" + BODY,
    "wide-title.csv": "Memories, all users, all topics, one day, 1 Feb, 2024\n" + CSV,
    "joined.csv": CSV.replace("\n8,", f"\n{HEADER}8,"),
    "braces.csv": CSV.replace("[", "{").replace("]", "}"),
    "numpy.csv": CSV.replace("[0.5, -1]", "[ 5.e-01\n -1.e+00]"),
    "repr.csv": CSV.replace("[0.5, -1]", "array([0.5, -1.], dtype=float32)"),
    **{
        f"time-{number}.csv": CSV.replace(ISO, time)
        for number, time in enumerate(
            [
                *("1706779800", "1706779800.0", "1706779800000", "1706779800000000000"),
                *("2024-02-01 10:30:00+01", "2024-02-01 09:30", "2024/02/01 9:30"),
                *("1 Feb 2024 9:30 AM", "20240201093000"),
            ]
        )
    },
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_export(read, name):
    assert_is_the_export(read(name, SAME[name]))


@pytest.mark.parametrize("name", ["list.json", "chroma.json", "utf16.csv", "bom-crlf.csv"])
def test_a_chunk_may_end_anywhere(read, monkeypatch, name):
    for size in range(4, 12):
        monkeypatch.setattr(records, "_CHUNK_BYTES", size)
        assert_is_the_export(read(name, SAME[name]))


@pytest.mark.parametrize(
    "kind", [pyarrow.list_(pyarrow.float64()), pyarrow.list_(pyarrow.float32(), 2)]
)
def test_parquet(read, tmp_path, kind):
    table = pyarrow.Table.from_pylist(ROWS).drop_columns("created_at")
    table = table.append_column("created_at", pyarrow.array([WHEN] * 2, pyarrow.timestamp("ns")))
    table = table.append_column("embedding", pyarrow.array(VECTORS, kind))
    pyarrow.parquet.write_table(table, tmp_path / "m.parquet")
    assert_is_the_export(read("m.parquet", None))
    pyarrow.parquet.write_table(pyarrow.concat_tables([table, table]), tmp_path / "m.parquet")
    with pytest.raises(InvalidInput, match="row 3: the id '007' is repeated from row 1"):
        read("m.parquet", None)


def test_a_row_with_a_list_of_its_own_is_no_wrapper(read):
    row = '{"id": 9, "user": "zoë", "items": [], "text": 4711, "vector": [1, 0]}'
    assert read("m.jsonl", LINES + row).memories[-1].content == "4711"
    wrapped = {"id": "export-1", "embedding": "a model's name", "items": FULL}
    assert_is_the_export(read("m.json", json.dumps(wrapped) + '{"results": []}'))


def test_a_wrappers_user_and_filter_hold_for_its_records(read):
    rows = [{key: row[key] for key in row if key != "user_id"} for row in FULL]
    asked = [{"query": "q", "vector": [1, 0]}, {"query": "q", "vector": [1, 0], "user": "bob"}]
    queries = json.dumps({"queries": asked, "user_id": "zoë", "where": {"rank": 1}})
    export = read("m.json", json.dumps({"user_id": "zoë", "memories": rows}), queries)
    assert_is_the_export(export)
    assert [(q.user, q.where) for q in export.queries] == [(u, {"rank": 1}) for u in ("zoë", "bob")]


def test_an_explicit_mapping(read):
    content = CSV.replace("content", "body").replace("user_id", "tenant")
    mapped = {"memory_columns": ["content=body", "user_id=Tenant"], "query_columns": ["query=ask"]}
    assert_is_the_export(read("m.csv", content, QUERY.replace('"query"', '"ask"'), **mapped))
    with pytest.raises(InvalidInput, match="no row has a value in 'key'"):
        read("m.csv", CSV, memory_columns=["id=key"])


def test_skipped_lines_and_look_alike_users_are_noted(read):
    assert "skipped 2 lines above the header" in read("m.csv", SAME["title.csv"]).notes[0]
    assert "line 4: skipped a repeat" in read("m.csv", SAME["joined.csv"]).notes[0]
    assert "two users" in read("m.csv", CSV.replace("8,zoë", "8,zoë ")).notes[0]


def test_another_row_may_show_that_the_day_comes_first(read):
    content = CSV.replace(ISO, "01/02/2024 09:30", 1).replace(ISO, "13/02/2024")
    assert read("m.csv", content).memories[0].created_at == WHEN


def test_chromas_filter_syntax_may_name_the_user(read):
    where = {"$and": [{"user_id": "zoë"}, {"rank": {"$eq": 1}}]}
    line = json.dumps({"query": "q", "where": where, "embedding": [1, 0]})
    [query] = read("m.csv", CSV, line).queries
    assert (query.user, query.where) == ("zoë", {"rank": 1})


@pytest.mark.parametrize(
    ("cell", "wanted"), [("007", "007"), ("12", "12"), ("t", True), ("1.0", 1)]
)
def test_a_cell_takes_the_type_of_the_filter(read, cell, wanted):
    query = QUERY.replace('"rank": 1', f'"rank": {json.dumps(wanted)}')
    assert read("m.csv", CSV.replace("Z,1,", f"Z,{cell},"), query).memories[0].metadata == {
        "rank": wanted
    }


def test_queries_with_no_user_search_everything(read):
    export = read("m.csv", CSV.replace("8,zoë", "8,bob"), 'query,vector\nq,"[1,0]"\n')
    assert {memory.user_id for memory in export.memories} == {export.queries[0].user}
    assert "all users" in export.notes[0]


def tabbed(*texts, vector="[0.5,-1]", column="metadata"):
    rows = [
        f"{n}\t{vector}\t{json.dumps({'text': text, 'user_id': 'zoë'}, ensure_ascii=False)}\n"
        for n, text in enumerate(texts)
    ]
    return f"id\tvector\t{column}\n" + "".join(rows)


@pytest.mark.parametrize("column", ["metadata", "payload"])
@pytest.mark.parametrize(
    ("texts", "vector"),
    [
        (["C:\\temp", "a\\nb"], "[0.5, -1]"),
        (["C:\\temp", "a\\nb"], "[0.5,-1.0]"),
        (["C:\\temp", "C:\\Users"], "[0.5,-1]"),
        (["\\\\server", "a\nb"], "[0.5,-1]"),
        (["C:\\temp", *["plain"] * 60, 'a "b"'], "[0.5,-1]"),
    ],
)
def test_a_tsv_that_postgres_did_not_write_keeps_its_backslashes(read, texts, vector, column):
    export = read("m.tsv", tabbed(*texts, vector=vector, column=column))
    assert [memory.content for memory in export.memories] == texts


def test_backslashes_that_nothing_explains_are_noted(read):
    export = read("m.tsv", "text\tvector\nC:\\temp\t[1, 0]\n", '{"query": "q", "vector": [1, 0]}')
    assert (export.memories[0].content, export.notes) == ("C:\\temp", [])
    notes = []
    columns = records.Columns(records.MEMORY_FIELDS, "content", "--column", [])
    [record] = table_records(iter(["id\ttext\n", "1\tC:\\temp\n"]), "m.tsv", columns, notes)
    assert record.values["text"] == "C:\\temp"
    assert "m.tsv, line 2: its backslashes were read as they stand" in notes[0]


BROKEN = {
    "escapes.tsv": (tabbed("a", "C:\\temp"), "line 3: its backslashes are ambiguous.*FORMAT csv"),
    "escapes.txt": (tabbed("C:\\temp").partition("\n")[2], "line 1: its backslashes are ambig"),
    "dims.jsonl": (LINES.replace("2.0]", "2, 3]"), "line 2: embedding has 3 dimensions"),
    "repeat.csv": (CSV.replace("\n8,", "\n007,"), "line 4: the id '007' is repeated from line 2"),
    "order.csv": (CSV.replace(ISO, "01/02/2024"), "line 2: created_at '01/02/2024' is ambiguous"),
    "time.csv": (CSV.replace(ISO, "March"), "line 2: created_at is not a time"),
    "zone.csv": (CSV.replace(ISO, "1 Feb 2024 9:30 XYZ"), "line 2: created_at is not a time"),
    "cut.jsonl": (LINES[:-9], "line 2: what starts here is not valid JSON"),
    "cut.json": (json.dumps(FULL)[:-1], "line 1: .* at the end of the file"),
    "cut.csv": (CSV[:-4], "line 4: its quotes do not pair up"),
    "short.csv": (CSV + "9,zoë,x\n", "line 5: it has 3 cells"),
    "wide.csv": (CSV.replace("null", "x,y"), "line 4: it has 7 cells"),
    "twice.csv": (CSV.replace("rank", "ID"), "line 1: the header has the column 'id' twice"),
    "twice.jsonl": (LINES.replace('"rank"', '"id"'), "line 1: the key 'id' appears twice"),
    "either.csv": (CSV.replace("content", "text").replace("rank", "memory"), "line 2: both"),
    "kinds.csv": ("id,body,kind\n1,a,text\n2,b,text\n", "line 1: no header"),
    "roles.csv": ("id,role,body,kind\n1,user,a,text\n2,user,b,text\n", "line 1: no header"),
    "headless.csv": (BODY, "line 1: no header"),
    "textless.csv": (CSV.replace("null", ""), "line 4: it has no text"),
    "latin.csv": (CSV.encode("latin-1"), "line 2: it is not valid UTF-8"),
    "nan.jsonl": (LINES.replace("0.25", "NaN"), "line 2: embedding holds NaN"),
    "flag.jsonl": (LINES.replace("0.25", "true"), "line 2: embedding is not a list of numbers"),
    "zero.csv": (CSV.replace("0.25, 2", "0, 0"), "line 4: embedding is all zero"),
    "dots.csv": (CSV.replace("0.25, 2", "0.25 ... 2"), "line 4: embedding was cut short"),
    "open.csv": (CSV.replace("0.25, 2]", "0.25, 2"), "line 4: embedding was cut short"),
    "vectorless.csv": (CSV.replace('"[0.25, 2]"', ""), "line 4: it has no embedding.*--model"),
    "scalar.jsonl": (LINES + "3\n", "line 3: a record must be a JSON object"),
    "null-text.jsonl": (LINES + '{"id": 9, "text": null, "items": []}', "line 3: it has no text"),
    "own-list.jsonl": (LINES + '{"data": ["a"], "vector": [1, 0]}', "line 3: it has no text: look"),
    "deep.jsonl": ('{"a":' + "[" * 100_000, "line 1: it is nested too deeply"),
    "uneven.json": (chroma(FULL).replace('"007", ', ""), "1 ids but 2 documents"),
    "empty.jsonl": ("", "it has no memories"),
    "fake.parquet": (CSV, "cannot be read as Parquet"),
    "absent.csv": (None, "cannot be read"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_line_and_cause(read, name):
    content, message = BROKEN[name]
    with pytest.raises(InvalidInput, match=f"{name}.*{message}"):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "start"), [("m.jsonl", LINES + '{"text": "'), ("m.csv", HEADER + "\n")]
)
def test_a_line_past_the_limit_is_refused(read, name, start):
    with pytest.raises(InvalidInput, match="line 3: it is longer than the limit"):
        read(name, start + "x" * (RECORD_CHARACTERS + 1))


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ("\n", "it has no queries"),
        (QUERY.replace("[1, 0]", "[1, 0, 0]"), "line 1: embedding has 3 dimensions, but .*m.csv"),
        (QUERY.replace(": 1}", ': {"$like": 1}}'), "line 1: where has the unknown operator"),
        (QUERY.replace(": 1}", ": NaN}"), "line 1: where is not JSON: it holds nan"),
        (QUERY.replace(": 1}", ': 1, "$and": [{"rank": true}]}'), "gives 'rank' two values"),
        (QUERY.replace("zoë", "zoe"), "line 1: no memory belongs to 'zoe'"),
        (QUERY + "\n" + QUERY.replace('"zoë"', "null"), "line 2: it has no user_id"),
        (QUERY + "\n" + QUERY.replace(": 1}", ': "1"}'), "line 2: .* could be either"),
    ],
)
def test_broken_queries_are_refused(read, queries, message):
    with pytest.raises(InvalidInput, match=f"queries.*{message}"):
        read("m.csv", CSV, queries)
