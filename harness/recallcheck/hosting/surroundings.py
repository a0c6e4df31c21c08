"""Builds the `StoreEnv` that a store is given, and removes all that belongs to it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from recallcheck.hosting.endpoint import Endpoint
from recallcheck.hosting.provider import ModelProvider
from recallcheck.model.embedders import named
from recallcheck.model.environment import StoreEnv
from recallcheck.model.protocol import Clock
from recallcheck.runtime.scratch import NotDisposable
from recallcheck.stores.labels import temporary_name


class Supplier(Protocol):
    @property
    def provider(self) -> ModelProvider | None: ...

    def url(self) -> AbstractContextManager[str | None]: ...

    def directory(self) -> AbstractContextManager[Path]: ...

    def clean_up(self, function: Callable[[], object]) -> None: ...


@contextmanager
def surroundings(
    supplier: Supplier,
    endpoint: Endpoint,
    clock: Clock,
    metric: str,
    url: AbstractContextManager[str | None] | None = None,
) -> Iterator[StoreEnv]:
    """`url` is for a server other than the supplier's."""
    with (
        endpoint,
        supplier.directory() as directory,
        url or supplier.url() as address,
        ExitStack() as cleanups,
    ):
        try:
            yield StoreEnv(
                embedder=named(endpoint.embedder),
                clock=clock,
                metric=metric,
                name=temporary_name(),
                directory=directory,
                url=address,
                _on_cleanup=lambda function: cleanups.callback(supplier.clean_up, function),
                _endpoint=endpoint,
                _provider_url=supplier.provider.url if supplier.provider else None,
            )
        except NotDisposable:
            cleanups.pop_all()  # a clean-up that drops the store's table would drop the real one
            raise
