"""env.embeddings_url, as the APIs' own clients and stores that change their texts see it."""

import http.client
import json
import math
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import ollama
import openai
import pytest
from mutants.store import CorrectStore
from mutants.trial import verdicts

from recallcheck.agent.provider import loopback_client
from recallcheck.contract.checks import all_checks
from recallcheck.hosting.endpoint import Endpoint
from recallcheck.hosting.given_texts import GivenTexts
from recallcheck.hosting.loopback import BODY_BYTES
from recallcheck.oracle.vectors import DIM, PlantedEmbedder, axes
from recallcheck.targets.custom import CustomTarget, UnusableStore

CHECKS = {check.id: check for check in all_checks()}
EAST, NORTH = axes(0.1, 0).astype("f4").tolist(), axes(0, 3).tolist()


@pytest.fixture
def endpoint():
    embedder = PlantedEmbedder()
    for text, vector in {"east": EAST, "north": NORTH, "broken": axes(math.nan)}.items():
        embedder.plant(text, vector)
    with Endpoint(embedder, embedder) as endpoint:
        yield endpoint


def post(url, body, **options):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST", "/v1/embeddings", body, **options)
        response = connection.getresponse()
        return response.status, json.load(response)


def test_the_openai_client_reads_it(endpoint):
    with loopback_client(endpoint(), 30, 0) as client:
        create = partial(client.embeddings.create, model="any")
        assert create(input="east").data[0].embedding == EAST  # in base64, unless told otherwise
        both = create(input=["north", "east"], encoding_format="float")
        assert [(one.index, one.embedding) for one in both.data] == [(0, NORTH), (1, EAST)]
        assert (both.model, both.usage.total_tokens) == ("any", 2)
        for wide in create(input="east", dimensions=1536), create(input="east", model="dim-1536"):
            assert wide.data[0].embedding == EAST + [0] * (1536 - DIM)
        assert math.isnan(create(input="broken").data[0].embedding[0])
        for wrong, words in [
            ({"input": [[1, 2]]}, "check_embedding_ctx_length=False"),
            ({"input": [1, 2]}, "token ids"),
            ({"input": ["east", "west"]}, "no vector is planted.*own_embedder"),
            ({"input": ["east", None]}, "a list of strings"),
            ({"input": "east", "dimensions": 8}, f"set dimensions to a whole number from {DIM}"),
            ({"input": "east", "encoding_format": "int8"}, "set encoding_format"),
            ({"input": "broken", "encoding_format": "float"}, "cannot carry"),
        ]:
            with pytest.raises(openai.BadRequestError, match=words) as refused:
                create(**wrong)
            assert refused.value.type == "invalid_request_error"
        with pytest.raises(openai.NotFoundError, match="serves only"):
            client.models.list()


def test_the_ollama_client_reads_it(endpoint):
    for host in endpoint().removesuffix("/v1"), endpoint():
        with ollama.Client(host, trust_env=False) as client:
            assert client.embed("any", "east").embeddings == [EAST]
            assert client.embed("any", ["north", "east"]).embeddings == [NORTH, EAST]
            assert len(client.embed("any", "east", dimensions=768).embeddings[0]) == 768
            assert client.embeddings("any", "east").embedding == EAST
            assert (client.list().models, client.pull("any").status) == ([], "success")
            with pytest.raises(ollama.ResponseError, match=r"^no vector is planted.*400"):
                client.embed("any", "west")


def test_bodies_in_chunks_are_read_and_bad_ones_refused(endpoint):
    status, answer = post(endpoint(), iter([b'{"input":', b' "east"}']))
    assert (status, answer["data"][0]["embedding"]) == (200, EAST)
    assert post(endpoint(), b"[")[0] == 400
    assert post(endpoint(), None, headers={"Content-Length": BODY_BYTES + 1})[0] == 413


def test_it_starts_when_asked_and_its_url_dies_with_its_check():
    threads = set(threading.enumerate())
    with Endpoint(PlantedEmbedder()) as endpoint:
        assert set(threading.enumerate()) <= threads
        url = urlsplit(endpoint())
        assert (url.hostname, url.path) == ("127.0.0.1", "/v1")
        kept = http.client.HTTPConnection(url.netloc)
        kept.request("POST", "/v1/embeddings", '{"input": "a"}')
        assert kept.getresponse().read()
    with closing(kept), pytest.raises(ConnectionError):
        kept.request("POST", "/v1/embeddings", '{"input": "a"}'), kept.getresponse()


def test_a_changed_text_is_traced_to_the_one_that_was_given():
    given, long = GivenTexts(), " ".join(f"word{n}" for n in range(300))
    given.add(
        ["note 1", "note 12", "any note 1", "a\r\n\tb", "A b", "x\0y", "this", "e\u0301", long]
    )
    traced = {
        "search_query: note 1": "note 1",
        "passage:note 12</s>": "note 12",
        "Represent this sentence: any note 1": "any note 1",
        '{"text": "NOTE  12"}': "note 12",
        "query: a\r\n\tb": "a\r\n\tb",
        "query: A b": "A b",
        "xy": "x\0y",
        "\u00e9": "e\u0301",
        long[:500]: long,
        f"passage: {long[700:1200]}": long,
        "note 123": None,
        "note 1\nnote 12": None,
        "a summary": None,
    }
    assert {sent: given.source_of(sent) for sent in traced} == traced


class ByUrl:
    def __init__(self, url, change):
        self.url, self.change, self.dim = url, change, DIM

    def embed(self, text):
        return self.embed_batch([text])[0]

    def embed_batch(self, texts):
        status, answer = post(self.url, json.dumps({"input": list(map(self.change, texts))}))
        if status != 200:
            raise RuntimeError(f"HTTP {status}")
        return [np.array(one["embedding"], "f4") for one in answer["data"]]


def prefixed(text):
    return f"search_document: {' '.join(text.split())}"[:2000]


def by_url(env, change=prefixed, store=CorrectStore):
    return store(replace(env, embedder=ByUrl(env.embeddings_url, change)))


def test_a_store_with_only_the_url_is_judged_by_planted_vectors():
    sound = [
        "scores.cosine_is_the_cosine",
        "writes.awkward_text_comes_back",
        "writes.long_text_comes_back",
        "writes.an_iterator_is_never_used_up",
        "input.a_wrong_length_vector_is_refused",
        "durability.writes_survive_a_reopen",
    ]
    expected = dict.fromkeys(sound, "passed") | {"input.a_nan_vector_is_refused": "unsupported"}
    assert {v.id: v.outcome for v, _ in verdicts(by_url, map(CHECKS.get, expected))} == expected


def test_its_failure_is_shrunk_through_the_url():
    class SwapsTheLast(CorrectStore):
        def search(self, user_id, query, top_k=3):
            hits = super().search(user_id, query, top_k)
            return hits[:3] + hits[3:][::-1]

    check = CHECKS["scores.best_match_comes_first"]
    [(verdict, _)] = verdicts(partial(by_url, store=SwapsTheLast), [check], finds_causes=True)
    assert (verdict.outcome, verdict.harm) == ("failed", "wrong")
    assert " ".join(verdict.steps).count("true score") == 5  # of the check's ten


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda text: [1, 2], "token ids"), (lambda text: "a summary", "no vector is planted")],
)
def test_a_client_that_hides_the_text_is_one_error_that_says_what_to_set(change, words):
    with pytest.raises(UnusableStore, match=words), ExitStack() as stack:
        stack.callback(CustomTarget(partial(by_url, change=change)).close)
