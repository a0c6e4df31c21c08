"""mem0 with its own OpenAI and Ollama embedders, given only `env.embeddings_url`."""

import sys
from functools import partial

import pytest
from mutants.trial import verdicts

from recallcheck.contract.checks import all_checks
from recallcheck_adapters.frameworks import from_mem0, mem0_embedder

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.filterwarnings("ignore:Payload indexes have no effect"),
]

TELLING = {
    "ties.equal_scores_order_by_id",
    "scores.best_match_comes_first",
    "scores.cosine_is_the_cosine",
    "threshold.none_is_no_threshold",
    "filters.numbers_compare_by_value",
    "isolation.lookalike_users_are_apart",
    "isolation.forget_spares_other_users",
    "writes.awkward_text_comes_back",
    "writes.long_text_comes_back",
}


def mem0(way, env):
    from mem0 import Memory
    from qdrant_client import QdrantClient

    embedder = unused = {"provider": "openai", "config": {"api_key": "unused"}}
    if way == "openai":
        embedder = {
            "provider": way,
            "config": {"api_key": "x", "openai_base_url": env.embeddings_url},
        }
    elif way == "ollama":
        embedder = {"provider": way, "config": {"ollama_base_url": env.embeddings_url}}
    engine = {"client": QdrantClient(":memory:"), "embedding_model_dims": env.embedder.dim}
    memory = Memory.from_config(
        {
            "vector_store": {"provider": "qdrant", "config": engine},
            "llm": unused,
            "embedder": embedder,
            "history_db_path": ":memory:",
        }
    )
    if way == "bridge":
        memory.embedding_model = mem0_embedder(env.embedder)
    env.on_cleanup(memory.close)
    return from_mem0(memory, scores="metric")  # so that the vectors themselves are compared


def test_the_url_gives_the_bridges_findings(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(sys.modules, "fastembed", None)  # or mem0 downloads a keyword model
    checks = [check for check in all_checks() if check.id in TELLING]
    bridge, *by_url = (
        {v.id: (v.outcome, v.harm, v.anomaly) for v, _ in verdicts(partial(mem0, way), checks)}
        for way in ("bridge", "openai", "ollama")
    )
    assert by_url == [bridge, bridge]
    assert bridge.keys() == TELLING
    assert {outcome for outcome, *_ in bridge.values()} == {"passed", "drift"}
