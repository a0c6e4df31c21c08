"""When the model is down, a write reports success and keeps nothing."""

import sys

from plain_mem0 import memory_on


def fail(*arguments, **keywords):
    raise ConnectionError("the model is down")


memory = memory_on("qdrant")
memory.llm.generate_response = fail
try:
    outcome = memory.add("I like tea", user_id="ann")
except Exception as error:
    outcome = "raised" if "the model is down" in str(error) else repr(error)

got = outcome
print("got", got)
sys.exit(got != "raised")
