"""An embedder in the shape that each framework expects."""

from collections.abc import Sequence
from typing import Any

from recallcheck import Embedder, InvalidInput
from recallcheck_adapters.frameworks.bridge import require


class AsLists:
    def __init__(self, embedder: Embedder) -> None:
        if not isinstance(getattr(embedder, "dim", None), int):
            raise InvalidInput(
                f"embedder must be one such as env.embedder, not {type(embedder).__name__}"
            )
        self._embedder = embedder

    def one(self, text: str) -> list[float]:
        return [float(component) for component in self._embedder.embed(text)]

    def many(self, texts: Sequence[str]) -> list[list[float]]:
        return [vector.tolist() for vector in self._embedder.embed_batch(texts)]


class _ForLangChain(AsLists):
    def embed_query(self, text: str) -> list[float]:
        return self.one(text)

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        return self.many(texts)


class _ForMem0(AsLists):
    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self.one(text)

    def embed_batch(self, texts: Sequence[str], memory_action: str = "add") -> list[list[float]]:
        return self.many(texts)


def langchain_embeddings(embedder: Embedder) -> Any:
    """A LangChain `Embeddings`."""
    base = require("langchain_core.embeddings", "langchain").Embeddings
    return type("RecallcheckEmbeddings", (_ForLangChain, base), {})(embedder)


def langgraph_index(embedder: Embedder) -> Any:
    """The `index=` of a LangGraph store, over the field `content`."""
    return {"embed": AsLists(embedder).many, "dims": embedder.dim, "fields": ["content"]}


def mem0_embedder(embedder: Embedder) -> Any:
    """What to assign to a mem0 `Memory`'s `embedding_model`."""
    return _ForMem0(embedder)


def llamaindex_embedding(embedder: Embedder) -> Any:
    """The `embed_model=` of a LlamaIndex index."""
    base = require("llama_index.core.embeddings", "llamaindex").BaseEmbedding
    lists = AsLists(embedder)

    class Embedding(base):  # type: ignore[misc, valid-type]
        def _get_text_embedding(self, text: str) -> list[float]:
            return lists.one(text)

        def _get_query_embedding(self, query: str) -> list[float]:
            return lists.one(query)

        async def _aget_query_embedding(self, query: str) -> list[float]:
            return lists.one(query)

    return Embedding(model_name="recallcheck")


def chroma_embedding_function(embedder: Embedder) -> Any:
    """The `embedding_function=` of a Chroma collection."""
    base = require("chromadb", "chroma").EmbeddingFunction
    lists = AsLists(embedder)

    class Function(base):  # type: ignore[misc, valid-type]
        def __init__(self) -> None:
            """Chroma warns of a function that has none of its own."""

        def __call__(self, input: Sequence[str]) -> list[list[float]]:
            return lists.many(input)

        @staticmethod
        def name() -> str:
            return "recallcheck"

        def is_legacy(self) -> bool:
            """It cannot be rebuilt from a stored configuration, so Chroma must not store one."""
            return True

    return Function()
