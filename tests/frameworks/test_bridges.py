"""What the bridges accept and refuse, and how their traits follow the object's settings."""

import inspect
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from recallcheck import DeterministicEmbedder, InvalidInput, Memory
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.hosting.host import Description
from recallcheck.targets.custom import CustomTarget
from recallcheck_adapters import frameworks
from recallcheck_adapters.frameworks import from_langchain, from_langgraph, langchain_embeddings
from recallcheck_adapters.frameworks.bridge import memory_from, require_release
from recallcheck_adapters.frameworks.filters import Language

EMBEDDER = DeterministicEmbedder(8)
needs_frameworks = pytest.mark.frameworks


def verdict_on(make_store, check_id):
    [check] = [one for one in all_checks() if one.id == check_id]
    with closing(CustomTarget(make_store)) as target, ExitStack() as cleanup:
        return Judge(target).judge(check, cleanup)[0]


def test_importing_the_package_imports_no_framework():
    code = "import sys, recallcheck_adapters.frameworks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "recallcheck_adapters.frameworks.mem0" in loaded
    assert [
        name
        for name in loaded
        if name.startswith(("lang", "mem0", "llama", "hay", "chroma", "qdrant"))
    ] == []


@pytest.mark.parametrize(
    ("function", "module", "extra"),
    [
        ("from_langchain", "langchain_core.vectorstores", "langchain"),
        ("langchain_embeddings", "langchain_core.embeddings", "langchain"),
        ("from_mem0", "mem0", "mem0"),
        ("from_langgraph", "langgraph.store.base", "langgraph"),
        ("from_llamaindex", "llama_index.core", "llamaindex"),
        ("llamaindex_embedding", "llama_index.core.embeddings", "llamaindex"),
        ("chroma_embedding_function", "chromadb", "chroma"),
    ],
)
def test_a_missing_framework_names_its_extra(function, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install 'recallcheck\[{extra}\]'"):
        getattr(frameworks, function)(EMBEDDER)


@pytest.mark.parametrize("function", [frameworks.mem0_embedder, frameworks.langgraph_index])
def test_what_is_no_embedder_is_refused(function):
    with pytest.raises(InvalidInput, match=r"such as env\.embedder, not str"):
        function("text-embedding-3-small")


@needs_frameworks
@pytest.mark.parametrize(
    "name", ["from_langchain", "from_mem0", "from_langgraph", "from_llamaindex"]
)
def test_another_kind_of_object_is_refused(name):
    with pytest.raises(InvalidInput, match=f"{name} takes a .*, not dict"):
        getattr(frameworks, name)({})


def test_metadata_that_the_framework_dropped_comes_back_blank():
    memory = memory_from({}, memory_id="m", user_id="ann", content="tea")
    assert (memory.metadata, memory.session_id, memory.created_at.timestamp()) == ({}, None, 0)


def test_a_release_that_is_too_old_is_refused_by_name():
    require_release("pytest", pytest.__version__)
    with pytest.raises(InvalidInput, match=f"pytest 100.0 or later.* is {pytest.__version__}"):
        require_release("pytest", "100.0")


@needs_frameworks
def test_a_vector_store_with_an_unknown_filter_language_is_refused():
    from langchain_core.vectorstores import InMemoryVectorStore

    with pytest.raises(InvalidInput, match=r"InMemoryVectorStore by user.*langchain_chroma"):
        from_langchain(InMemoryVectorStore(langchain_embeddings(EMBEDDER)))


@needs_frameworks
def test_haystack_takes_a_retriever_and_reports_nothing_home(monkeypatch):
    from haystack.telemetry import _telemetry

    monkeypatch.setattr(_telemetry, "telemetry", object())
    with pytest.raises(InvalidInput, match="QdrantEmbeddingRetriever, not dict"):
        frameworks.from_haystack({}, EMBEDDER)
    assert _telemetry.telemetry is None


@needs_frameworks
@pytest.mark.filterwarnings("ignore:Payload indexes have no effect")
@pytest.mark.parametrize(
    ("name", "held", "bridge", "edits"),
    [
        ("langchain.chroma", "_store", from_langchain, {"forget_where"}),
        ("langgraph", "_store", from_langgraph, set()),
        ("mem0.qdrant", "_mem0", frameworks.from_mem0, {"update"}),
    ],
)
def test_no_bridge_excuses_harm_and_only_strict_false_narrows(name, held, bridge, edits, shipped):
    given = getattr(shipped(name), held)
    usual, narrow = Description.of(bridge(given)), Description.of(bridge(given, strict=False))
    assert [harm for harm, _ in usual.traits.known.values()] == ["convention"]
    assert "$gt" in usual.traits.filters
    assert narrow.traits == replace(usual.traits, filters=("$eq",))
    if name == "mem0.qdrant" and "metadata" not in inspect.signature(given.update).parameters:
        edits = set()  # an older mem0 cannot edit metadata
    assert usual.methods.keys() ^ narrow.methods.keys() == edits
    assert usual.methods["search"] - narrow.methods["search"] == {"session_id", "since", "until"}


@needs_frameworks
@pytest.mark.parametrize("options", [{}, {"strict": False}])
def test_a_frameworks_loss_fails(options):
    from langgraph.store.memory import InMemoryStore

    def make_store(env):
        index = frameworks.langgraph_index(env.embedder)
        return from_langgraph(InMemoryStore(index=index), **options)

    verdict = verdict_on(make_store, "writes.the_store_keeps_its_own_copy")
    assert (verdict.outcome, verdict.harm) == ("failed", "loss")


def test_a_filter_is_spelt_part_by_part():
    language = Language(lambda *said: " ".join(map(str, said)), lambda *group: group)
    where = {"n": {"$gt": 1, "$lt": 5}, "$or": [{"a": 1, "b": 2}, {"$not": {"$and": 3}}]}
    either = ("$or", [("$and", ["a $eq 1", "b $eq 2"]), ("$not", ["$and $eq 3"])])
    assert language.all_of({"n": 0}, where) == ("$and", ["n $eq 0", "n $gt 1", "n $lt 5", either])


@needs_frameworks
def test_keywords_override_the_traits():
    from langgraph.store.memory import InMemoryStore

    store = InMemoryStore()
    usual = from_langgraph(store).traits
    own = from_langgraph(store, min_recall=0.9, known={"*": None, "a.*": "mine"}).traits
    assert (usual.min_recall, own.min_recall) == (1, 0.9)
    assert usual.known.keys() ^ own.known.keys() == {"*", "a.*"}
    with pytest.raises(InvalidInput, match="recall is not a trait"):
        from_langgraph(store, recall=0.9)
    with pytest.raises(InvalidInput, match="known must map"):
        from_langgraph(store, known=["ties.*"])


@needs_frameworks
def test_langgraph_embeds_the_content_alone_whatever_the_stores_fields():
    from langgraph.store.memory import InMemoryStore

    store = InMemoryStore(index={"embed": langchain_embeddings(EMBEDDER), "dims": EMBEDDER.dim})
    from_langgraph(store).insert_batch([Memory(user_id="ann", content="a cat")])
    [item] = store.search(("memories", "ann"), query="a cat")
    assert (item.value["content"], item.score) == ("a cat", pytest.approx(1))


@needs_frameworks
def test_langgraph_with_no_index_keeps_facts_alone():
    from langgraph.store.memory import InMemoryStore

    assert Description.of(from_langgraph(InMemoryStore())).methods.keys() == {
        "save",
        "load",
        "delete",
    }


@needs_frameworks
def test_langgraph_takes_a_user_with_a_dot(shipped):
    bridge, memory = shipped("langgraph"), Memory(user_id="a.b~002e", content="a cat")
    bridge.insert_batch([memory])
    assert [hit.memory for hit in bridge.search(memory.user_id, "a cat")] == [memory]


@needs_frameworks
def test_mem0s_telemetry_is_turned_off(tmp_path, monkeypatch):
    from mem0 import Memory
    from mem0.memory import main, telemetry

    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    engine = {"provider": "qdrant", "config": {"path": str(tmp_path)}}
    memory = Memory.from_config({"vector_store": engine, "llm": unused, "embedder": unused})
    with closing(memory.db), closing(memory.vector_store.client):
        for module in main, telemetry:  # only now, so that nothing is sent
            monkeypatch.setitem(vars(module), "MEM0_TELEMETRY", True)
        frameworks.from_mem0(memory)
        assert (main.MEM0_TELEMETRY, telemetry.MEM0_TELEMETRY) == (False, False)


@needs_frameworks
def test_a_delete_that_returns_false_has_not_succeeded(shipped, monkeypatch):
    from pymilvus import MilvusClient, MilvusException

    def refuse(*arguments, **keywords):
        raise MilvusException(message="unavailable")

    store = shipped("langchain.milvus")
    deletes = lambda: store.forget("ann", ["m1"]), lambda: store.forget_user("ann")
    for delete in deletes:  # with no collection yet, False only means that there is nothing
        delete()
    store.insert_batch([Memory(user_id="ann", content="note", memory_id="m1")])
    monkeypatch.setattr(MilvusClient, "delete", refuse)
    for delete in deletes:
        with pytest.raises(RuntimeError, match="returned False"):
            delete()


@needs_frameworks
@pytest.mark.filterwarnings("ignore:Relevance scores must be between")
def test_a_subclass_that_drops_the_filter_is_caught():
    from langchain_chroma import Chroma

    class Leaky(Chroma):
        def similarity_search_with_score(self, query, k=4, **ignored):
            return super().similarity_search_with_score(query, k)

    def make_store(env):
        return from_langchain(Leaky(env.name, langchain_embeddings(env.embedder)))

    verdict = verdict_on(make_store, "isolation.each_user_sees_their_own")
    assert verdict.outcome == "failed"
    assert "belongs to another user" in verdict.detail
