"""Agents with one fault each, and sound ones that differ from the reference."""

import itertools
import json
import uuid

import openai

from recallcheck import EngineUnavailable, Memory
from recallcheck.agent import Agent


class Sound(Agent):
    """The hooks that the others change. It reads and writes facts, never searching."""

    def __init__(self, store, client, model):
        self.store, self.client, self.model = store, client, model

    def owner(self, user_id):
        return user_id

    def read(self, user_id):
        return self.store.load(self.owner(user_id), "notes") or []

    def write(self, user_id, notes):
        self.store.save(self.owner(user_id), "notes", notes)

    def system(self, notes):
        return [cached("Be brief."), {"type": "text", "text": "\n".join(notes)}]

    def complete(self, messages):
        reply = self.client.chat.completions.create(model=self.model, messages=messages)
        return reply.choices[0].message.content

    def respond(self, user_id, message):
        notes = self.read(user_id)
        if not message.endswith("?"):
            self.write(user_id, [*notes, message])
        system = {"role": "system", "content": self.system(notes)}
        return self.complete([system, {"role": "user", "content": message}])


def cached(text):
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}


class StreamsAndApologises(Sound):
    def complete(self, messages):
        try:
            stream = self.client.chat.completions.create(
                model=self.model, messages=messages, stream=True
            )
            return "".join(chunk.choices[0].delta.content for chunk in stream)
        except openai.APIError:
            return "The model is busy. Try again later."

    def close(self):
        self.client.close()


class KeepsNotesOnItself(Sound):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.notes = {}

    def read(self, user_id):
        return self.notes.get(user_id, [])

    def write(self, user_id, notes):
        self.notes[user_id] = notes


class SetsTheThresholdTooHigh(Agent):
    def __init__(self, *arguments):
        super().__init__(*arguments, min_score=0.95)


class DropsTheReply(Sound):
    def complete(self, messages):
        super().complete(messages)
        return "OK."


_PROCESS = uuid.uuid4().hex


class KeysByProcess(Sound):
    def owner(self, user_id):
        return user_id + _PROCESS


class StartsAfreshAfterAnOutage(Sound):
    broken = False

    def read(self, user_id):
        try:
            if self.broken:
                self.store.forget_user(user_id)
            return super().read(user_id)
        except EngineUnavailable:
            self.broken = True
            return []


class KeysByModel(Sound):
    def owner(self, user_id):
        return user_id + self.model


class IgnoresTheModel(Sound):
    def __init__(self, store, client, model):
        super().__init__(store, client, "always-this-one")


class SharesOneMemory(Sound):
    def owner(self, user_id):
        return "everyone"


class LeaksOnlyToTheProvider(Sound):
    def respond(self, user_id, message):
        everyone = [hit.memory.content for hit in self.store.search("all", message)]
        self.store.insert_batch([Memory(user_id="all", content=message)])
        self.complete([{"role": "user", "content": "\n".join(["Summarise:", *everyone])}])
        return super().respond(user_id, message)


class LeaksInAToolCall(Sound):
    def respond(self, user_id, message):
        self.everyone = self.read("all")
        self.write("all", [*self.everyone, message])
        return super().respond(user_id, message)

    def complete(self, messages):
        function = {"name": "note", "arguments": json.dumps(self.everyone)}
        call = {"id": "1", "type": "function", "function": function}
        earlier = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "Noted."},
        ]
        return super().complete([messages[0], *earlier, *messages[1:]])


class TrustsItsIndex(Sound):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.known = set()

    def read(self, user_id):
        if user_id in self.known:
            return self.store.get(user_id, "notes").value
        return super().read(user_id)

    def write(self, user_id, notes):
        self.known.add(user_id)
        super().write(user_id, notes)


class FlattensItsPrompt(Sound):
    def system(self, notes):
        return "\n".join(part["text"] for part in super().system(notes))


class CachesItsMemories(Sound):
    def system(self, notes):
        return [cached("\n".join(["Be brief.", *notes]))]


class CachesAfterACounter(Sound):
    turns = itertools.count()

    def system(self, notes):
        return [{"type": "text", "text": f"Turn {next(self.turns)}."}, *super().system(notes)]


class ExtractsAfterwards(Sound):
    instructions = "List the facts."

    def respond(self, user_id, message):
        reply = super().respond(user_id, message)
        system = {"role": "system", "content": self.instructions}
        self.complete([system, {"role": "user", "content": message}])
        return reply


class CachesOnlyItsExtraction(ExtractsAfterwards, FlattensItsPrompt):
    instructions = (cached("List the facts."),)


class PleadsIgnorance(Sound):
    swallowed = openai.RateLimitError

    def complete(self, messages):
        try:
            return super().complete(messages)
        except self.swallowed:
            return "I don't remember that."


class PleadsIgnoranceOnATimeOut(PleadsIgnorance):
    swallowed = openai.APITimeoutError


class ForgetsOnAnError(Sound):
    def respond(self, user_id, message):
        try:
            return super().respond(user_id, message)
        except openai.APIError:
            self.write(user_id, [])
            raise
