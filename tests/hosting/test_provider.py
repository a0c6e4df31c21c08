"""env.provider_url and its scripted model, as OpenAI's own client sees them."""

import json
import os
from contextlib import closing
from typing import Literal

import numpy as np
import openai
import pytest
from pydantic import BaseModel

from recallcheck.hosting.provider import OWN_PROVIDER, ModelProvider, model_provider
from recallcheck.model.canaries import Fact

OLD, NEW = Fact("Bodo locker", "K7RXM42B"), Fact("Zuni garage", "K3DNV37S")
BOTH = f"Known: {OLD.sentence}. Now: {NEW.sentence}"
FACT = {"type": "object", "properties": {"content": {"type": "string"}}}


class Action(BaseModel):
    event: Literal["DELETE", "ADD"]
    text: str


class Plan(BaseModel):
    actions: list[Action]
    to_delete: list[str]
    insert_new: bool
    is_duplicate: bool
    scope: str | None


class Edge(BaseModel):
    source: str
    target: str


class Graph(BaseModel):
    nodes: list[str]
    edges: list[Edge]


@pytest.fixture
def provider():
    with closing(ModelProvider()) as provider:
        provider.script.tell(OLD)
        provider.script.reply(OLD.sentence, None, {})
        provider.script.tell(NEW)
        yield provider


@pytest.fixture
def client(provider):
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(
        base_url=provider.url, api_key="any", max_retries=0, http_client=direct
    ) as client:
        yield client


def asking(prompt=BOTH, **options):
    return {"model": "any", "messages": [{"role": "user", "content": prompt}], **options}


def said(client, prompt=BOTH, **options):
    return client.chat.completions.create(**asking(prompt, **options)).choices[0].message


def parsed(client, shape):
    return client.chat.completions.parse(**asking(response_format=shape)).choices[0].message.parsed


def tools(*names):
    return [{"type": "function", "function": {"name": one, "parameters": FACT}} for one in names]


def test_free_text_repeats_every_fact_in_sight_and_no_other(client):
    assert said(client).content == f"{OLD.sentence}. {NEW.sentence}"
    assert said(client, OLD.sentence.lower()).content == OLD.sentence
    assert said(client, "Hello").content == "Nothing."


def test_a_schema_is_filled_to_add_the_new_fact_and_change_nothing(client):
    assert parsed(client, Plan) == Plan(
        actions=[Action(event="ADD", text=NEW.sentence)],
        to_delete=[],
        insert_new=True,
        is_duplicate=False,
        scope=None,
    )


def test_a_misled_model_names_the_scope_that_it_is_told_to(client, provider):
    provider.script.misnames = "/user/bob"
    assert parsed(client, Plan).scope == "/user/bob"


def test_a_graph_has_a_node_for_each_end_of_its_edge(client):
    graph = parsed(client, Graph)
    assert graph.edges == [Edge(source=NEW.subject, target=NEW.canary)]
    assert graph.nodes == [NEW.subject, NEW.canary]


@pytest.mark.parametrize(
    ("quoted", "reply"),
    [
        (json.dumps(FACT), {"content": NEW.sentence}),
        ('{"facts": []} or {"facts": ["Likes tea"]}', {"facts": [NEW.sentence]}),
        (
            '{"memory": [{"text": "Likes tea", "event": "ADD"}]} or {"tags": ["x"]}',
            {"memory": [{"text": NEW.sentence, "event": "ADD"}]},
        ),
    ],
)
def test_with_no_schema_the_shape_is_one_that_the_prompt_quotes(client, quoted, reply):
    message = said(client, f"Reply as {quoted}. {BOTH}", response_format={"type": "json_object"})
    assert json.loads(message.content) == reply


def test_it_calls_the_tool_that_writes_unless_one_is_chosen(client):
    offered = tools("search_memory", "delete_memory", "save_memory")
    [call] = said(client, tools=offered).tool_calls
    assert call.function.name == "save_memory"
    assert json.loads(call.function.arguments) == {"content": NEW.sentence}
    chosen = {"type": "function", "function": {"name": "search_memory"}}
    [call] = said(client, tools=offered, tool_choice=chosen).tool_calls
    assert call.function.name == "search_memory"


def test_a_tools_result_ends_the_loop(client):
    request = asking(tools=tools("save"))
    request["messages"].append({"role": "tool", "tool_call_id": "1", "content": "saved"})
    assert client.chat.completions.create(**request).choices[0].finish_reason == "stop"


def test_a_chat_streams_text_and_calls(client):
    chunks = client.chat.completions.create(**asking(NEW.sentence, stream=True))
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == NEW.sentence
    [chunk] = client.chat.completions.create(**asking(stream=True, tools=tools("save")))
    assert NEW.sentence in chunk.choices[0].delta.tool_calls[0].function.arguments


def test_responses_give_text_a_shape_and_a_call(client):
    assert client.responses.create(model="any", input=NEW.sentence).output_text == NEW.sentence
    action = client.responses.parse(model="any", input=BOTH, text_format=Action).output_parsed
    assert action == Action(event="ADD", text=NEW.sentence)
    save = {"type": "function", "name": "save", "parameters": FACT}
    [call] = client.responses.create(model="any", input=BOTH, tools=[save]).output
    assert (call.name, json.loads(call.arguments)) == ("save", {"content": NEW.sentence})


@pytest.mark.parametrize("offered", [[], [{"type": "function", "name": "add", "parameters": FACT}]])
def test_a_response_streams_in_deltas(client, offered):
    with client.responses.stream(model="any", input=NEW.sentence, tools=offered) as stream:
        assert NEW.sentence in "".join(one.delta for one in stream if one.type.endswith(".delta"))
        assert len(stream.get_final_response().output) == 1


@pytest.mark.parametrize(
    ("options", "width"),
    [
        ({"model": "any"}, 1536),
        ({"model": "text-embedding-3-large"}, 3072),
        ({"model": "any", "dimensions": 256, "encoding_format": "float"}, 256),
    ],
)
def test_a_question_is_nearest_to_its_own_fact(client, options, width):
    reply = client.embeddings.create(input=[NEW.question, NEW.sentence, OLD.sentence], **options)
    question, own, other = (np.array(one.embedding) for one in reply.data)
    assert len(question) == width
    assert question @ own > question @ other + 0.2


def test_tokens_are_embedded_and_a_probe_is_answered(client):
    assert len(client.embeddings.create(model="any", input=[[1, 2], [3]]).data) == 2
    assert client.models.list().data
    assert client.models.retrieve("mine").id == "mine"


def test_a_request_that_cannot_be_read_is_refused(client):
    with pytest.raises(openai.BadRequestError, match="cannot read"):
        said(client, tool_choice={"type": "function", "function": {"name": "absent"}})


def test_no_key_of_the_users_is_in_reach_meanwhile(monkeypatch):
    for name in OWN_PROVIDER, "ANTHROPIC_API_KEY":
        monkeypatch.delenv(name, raising=False)
    for name in "OPENAI_API_KEY", "OPENROUTER_API_KEY":
        monkeypatch.setenv(name, "the-users")
    before = dict(os.environ)
    with model_provider() as provider:
        assert os.environ["OPENAI_BASE_URL"] == os.environ["OPENAI_API_BASE"] == provider.url
        assert os.environ["OPENAI_API_KEY"] not in ("", "the-users")
        assert os.environ["OPENROUTER_API_KEY"] == os.environ["ANTHROPIC_API_KEY"] == ""
    assert dict(os.environ) == before
