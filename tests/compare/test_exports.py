"""What the tools themselves write gives the same export as a clean file."""

import json
from datetime import datetime

import numpy as np
import pandas
import psycopg
import pytest
from psycopg.types.json import Jsonb
from qdrant_client import QdrantClient, models

from recallcheck import InvalidInput
from recallcheck.compare import json_records
from recallcheck.compare.export import Sources, read_export

ISO = "2024-02-01T09:30:00+00:00"
TEXTS = ['a "b"; text; \\n,\n\tzoë', "null", "12"]
ROWS = [
    {"id": f"00000000-0000-4000-8000-00000000000{n}", "user_id": "007", "content": text}
    | {"created_at": ISO, "embedding": [0.1 * (n + 1), -1.0]}
    | ({"rank": n} if n else {})
    for n, text in enumerate(TEXTS)
]
QUERY = {"user_id": "007", "query": "q", "where": {"rank": 1}, "embedding": [1, 0]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="memories.json", queries=None, **options):
        (tmp_path / name).write_text(content, "utf-8")
        (tmp_path / "queries").write_text(queries or json.dumps(QUERY))
        sources = Sources(tmp_path / name, tmp_path / "queries", **options)
        return read_export(sources, lambda items, label, total: items)

    return read


@pytest.fixture
def is_clean(read):
    def essence(export):
        queries = [(query.id, query.user, query.text, query.where) for query in export.queries]
        return export.memories, export.vectors.tolist(), queries, export.notes

    clean = essence(read(json.dumps(ROWS)))

    def check(*arguments, **options):
        assert essence(read(*arguments, **options)) == clean

    return check


def payload(row, text="content"):
    rest = {key: row[key] for key in row.keys() - {"id", "embedding", "content"}}
    if text == "page_content":  # as LangChain keeps it
        return {text: row["content"], "metadata": rest}
    return rest | {text: row["content"]}


def scrolled(names=None, text="content"):
    """Two pages. The first name has the rows' vectors."""
    dense, client = models.VectorParams(size=2, distance="Dot"), QdrantClient(":memory:")
    config = dict.fromkeys(names, dense) if names else dense
    client.create_collection("m", config, {"words": models.SparseVectorParams()})
    for row in ROWS:
        vector = row["embedding"]
        if names:
            vector = {name: [1.0, 1.0] for name in names} | {names[0]: vector}
            vector["words"] = models.SparseVector(indices=[1], values=[1.0])
        point = models.PointStruct(id=row["id"], vector=vector, payload=payload(row, text))
        client.upsert("m", [point])
    first = client.scroll("m", limit=2, with_vectors=True)
    return [first, client.scroll("m", offset=first[1], with_vectors=True)]


def dumped(value):
    return json.dumps(value, default=lambda model: model.model_dump())


def rest(page):
    result = models.ScrollResult(points=page[0], next_page_offset=page[1])
    return {"result": result, "status": "ok", "time": 0.001}


@pytest.mark.parametrize(
    ("names", "text"), [(None, "content"), (["dense"], "data"), (["vector"], "page_content")]
)
def test_qdrants_scroll(is_clean, names, text):
    pages = scrolled(names, text)
    points = [point for page in pages for point in page[0]]
    for whole in (points, None), rest((points, None)), {"result": points}, points:
        is_clean(dumped(whole))
    for parts in pages, list(map(rest, pages)), [rest(page)["result"] for page in pages], points:
        is_clean(dumped(parts))
        is_clean("\n".join(map(dumped, parts)))
    table = pandas.DataFrame([point.model_dump() for point in points])
    is_clean(table.to_json())
    is_clean(table.to_csv(index=False), "m.csv")


def test_a_scroll_that_stopped_early_is_noted(read):
    first = scrolled()[0]
    for page in first, rest(first):
        assert "may be only a part" in read(dumped(page)).notes[0]


def test_one_of_several_vectors_must_be_chosen(read, is_clean):
    content = dumped(scrolled(["text", "image"]))
    is_clean(content, vector="text")
    assert read(content, vector="image").vectors.tolist() == [[1, 1]] * 3
    apart = [row | {"embedding": {row["id"][-1]: [1, 0]}} for row in ROWS]
    for file, vector, cause in [
        (content, None, "record 1: there are vectors named .*'image'.*--vector NAME"),
        (content, "words", "record 1: it has no dense vector named 'words'; it has .*'text'"),
        (dumped(apart), None, "record 2: there are vectors named '0', '1'"),
        (dumped(ROWS), "text", "it has no named vectors"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            read(file, vector=vector)


def test_the_command_takes_the_vectors_name(compare):
    memories = [row | {"embedding": {"a": row["embedding"], "b": [1, 1]}} for row in ROWS]
    assert compare(memories, [QUERY], "memory", "--vector", "a").status == 0


@pytest.mark.integration
@pytest.mark.parametrize("embedded_server", ["pgvector"], indirect=True)
def test_mem0s_table_through_copy(is_clean, embedded_server):
    with embedded_server.private_url() as url, psycopg.connect(url) as database:
        database.execute("CREATE EXTENSION IF NOT EXISTS vector")
        database.execute("CREATE TEMP TABLE mem0 (id uuid, vector vector(2), payload jsonb)")
        for row in ROWS:
            values = row["id"], str(row["embedding"]), Jsonb(payload(row, "data"))
            database.execute("INSERT INTO mem0 VALUES (%s, %s, %s)", values)
        for form in "csv, HEADER", "csv", "text", "text, HEADER", "csv, HEADER, DELIMITER E'\\t'":
            with database.cursor().copy(f"COPY mem0 TO STDOUT (FORMAT {form})") as lines:
                is_clean(b"".join(lines).decode(), "m.csv")


@pytest.mark.integration
@pytest.mark.parametrize("embedded_server", ["pgvector"], indirect=True)
def test_any_table_through_copy(read, embedded_server):
    texts = [*TEXTS, '"quoted"', "\\N", "C:\\temp\r\b\f\v"]
    with embedded_server.private_url() as url, psycopg.connect(url) as database:
        database.execute("CREATE EXTENSION IF NOT EXISTS vector")
        database.execute("CREATE TEMP TABLE t (content text, embedding vector(2), topic text)")
        for text in texts:
            database.execute("INSERT INTO t VALUES (%s, '[1,0]', NULL)", [text])
        with database.cursor().copy("COPY t TO STDOUT (FORMAT text, HEADER)") as lines:
            export = read(b"".join(lines).decode(), "m.tsv", '{"query": "q", "vector": [1, 0]}')
    assert [(memory.content, memory.metadata) for memory in export.memories] == [
        (text, {}) for text in texts
    ]


def frame():
    table = pandas.DataFrame(ROWS)
    return table.assign(
        created_at=[datetime.fromisoformat(ISO)] * 3,
        embedding=[np.array(vector, np.float32) for vector in table.embedding],
    )


@pytest.mark.filterwarnings("ignore:.*date.?format")
@pytest.mark.parametrize("orient", [None, "index", "split", "table"])
def test_a_data_frame_as_json(is_clean, orient):
    queries = pandas.DataFrame([QUERY]).to_json(orient=orient)
    is_clean(frame().to_json(orient=orient), queries=queries)
    is_clean(frame().set_index("id").to_json(orient=orient, indent=1))
    is_clean(frame().set_axis([7, 3, 5]).to_json(orient=orient, date_format="iso"))


@pytest.mark.filterwarnings("ignore:.*date.?format")
def test_a_data_frame_as_records_or_without_names(read):
    for lines in False, True:
        export = read(frame().to_json(orient="records", lines=lines))
        assert [memory.content for memory in export.memories] == TEXTS
    with pytest.raises(InvalidInput, match=r"line 1.*has no column names"):
        read(frame().to_json(orient="values"))


def test_columns_may_leave_out_their_empty_cells(is_clean):
    columns = {key: {n: row[key] for n, row in enumerate(ROWS) if key in row} for key in ROWS[1]}
    is_clean(json.dumps(columns))


def test_the_limit_is_a_records_and_not_the_files(read, monkeypatch):
    table = pandas.DataFrame(ROWS * 40).drop(columns="id")
    points = [{"vector": row["embedding"], "payload": payload(row)} for row in ROWS * 40]
    monkeypatch.setattr(json_records, "RECORD_CHARACTERS", 600)
    files = [table.to_json(orient=orient) for orient in ("columns", "index", "split")]
    for content in *files, dumped({"result": {"points": points}}), dumped([points, None]):
        assert [memory.memory_id for memory in read(content).memories][-1] == "row-120"


@pytest.mark.parametrize("form", [list, tuple, repr, str])
def test_what_numpy_prints_in_a_cell(is_clean, form):
    table = frame().drop(columns="rank")
    table["embedding"] = [form(vector) for vector in table.embedding]
    table["metadata"] = [{"rank": np.int64(n)} if n else {} for n in range(3)]
    is_clean(table.to_csv(index=False), "m.csv")


def test_a_payload_that_is_no_object_stays_metadata(read):
    rows = [{"text": "a", "vector": [1, 0], "payload": "small", "result": {"points": [1]}}]
    [memory] = read(dumped(rows), queries='{"query": "q", "vector": [1, 0]}').memories
    assert memory.metadata == {"payload": "small", "result": {"points": [1]}}
