"""Clients of a service: the MCP SDK's on stdio or streamable HTTP, and httpx for plain HTTP."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urlsplit

from recallcheck.hosting.command import ErrorResponse, Refusal
from recallcheck.hosting.endpoint import NotCarried
from recallcheck.hosting.host import Misdescribed
from recallcheck.hosting.pipe import LINE_BYTES, Child
from recallcheck.hosting.service_file import ServiceFile, fits_a_header, in_a_path, not_among

if TYPE_CHECKING:
    from mcp import Client

__tracebackhide__ = True

Values: TypeAlias = Mapping[str, str]
Ask: TypeAlias = Callable[[str, Values], Awaitable[Any]]  # takes a method, and gives its answer

_MOST_LINES = 20_000  # between two messages of ours
_CLOSE_SECONDS = 3.0
_NOT_OF_THE_INPUT = (401, 408, 429)


class Broken(Exception):
    """The server is gone or breaks the protocol. The message follows its name."""


class Connection:
    """One task enters a client's contexts, holds them and leaves them, as the SDK requires."""

    def __init__(self, client: AbstractAsyncContextManager[Ask], failed: Future[None]) -> None:
        self._failed = failed
        self._ask, self._ended = Future[Ask](), Future[Any]()
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._task = self._loop.create_task(self._hold(client))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    async def _hold(self, client: AbstractAsyncContextManager[Ask]) -> None:
        async with client as ask:
            self._ask.set_result(ask)
            await self._closing.wait()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # it cancels what is left over
            try:
                self._loop.run_until_complete(self._task)
                raise Broken("has been closed")
            except (Exception, asyncio.CancelledError) as error:
                self._ended.set_exception(_explained(error))

    def wait_until_open(self) -> None:
        self._result(self._ask)

    def ask(self, method: str, values: Values) -> Any:
        ask = self._result(self._ask)

        async def answer() -> Any:
            try:
                return await ask(method, values)
            except (ErrorResponse, NotCarried):
                raise
            except Exception as error:
                raise _explained(error) from None

        if self._ended.done():
            return self._ended.result()
        return self._result(asyncio.run_coroutine_threadsafe(answer(), self._loop))

    def _result(self, future: Future[Any]) -> Any:
        wait([future, self._ended, self._failed], return_when=FIRST_COMPLETED)
        for one in future, self._ended:
            if one.done() and not one.cancelled():
                return one.result()
        raise Broken("has failed")

    def close(self) -> None:
        is_sound = self._ask.done() and not self._failed.done()
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._closing.set if is_sound else self._task.cancel)
        self._thread.join(_CLOSE_SECONDS)


def _explained(error: BaseException) -> Exception:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Broken | Misdescribed):
        return error
    return Broken(f"gave no answer: {type(error).__name__}: {error!s:.1000}".removesuffix(": "))


def _error(method: str, what: str, message: str, is_refusal: bool) -> ErrorResponse:
    kind = Refusal if is_refusal and message.strip() else ErrorResponse
    error = kind(f"{what}: {message.strip()}".removesuffix(": "))
    error.origin = f"{method}, {what}"
    return error


async def _bounded(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    size = 0
    async for piece in pieces:
        if (size := size + len(piece)) > LINE_BYTES:
            raise Broken(f"floods: it sent an answer of over {LINE_BYTES:,} bytes")
        yield piece


@asynccontextmanager
async def http_client(file: ServiceFile, run: Values) -> AsyncIterator[Ask]:
    import httpx

    url = urlsplit(file.fill(file.url, run))

    async def ask(method: str, values: Values) -> Any:
        call = file.calls[method]
        verb, path = str(call.request).split()
        path, _, query = file.fill(path, values, in_a_path).partition("?")
        # Beside MCP the url is that of the tools, and a path starts at its root.
        start = "" if file.speaks_mcp else url.path.rstrip("/")
        whole = url._replace(path=start + path, query="&".join(filter(None, [url.query, query])))
        headers = file.fill(file.headers, values)
        if not all(map(fits_a_header, headers.values())):
            raise NotCarried("a header cannot carry this user's id")
        body = file.fill(call.json, values)
        async with client.stream(verb, whole.geturl(), json=body, headers=headers) as response:
            content = b"".join([piece async for piece in _bounded(response.aiter_bytes())])
        text, status = content.decode(response.encoding or "utf-8", "replace"), response.status_code
        # A redirect is not followed, since it may lead to a server that is not the run's.
        if status >= 300:
            is_refusal = 400 <= status < 500 and status not in _NOT_OF_THE_INPUT
            raise _error(method, f"status {status}", text, is_refusal)
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        return text

    # A connection that is kept may be closed by the server just as it is used again.
    limits = httpx.Limits(max_keepalive_connections=0)
    async with httpx.AsyncClient(timeout=None, limits=limits) as client:
        yield ask


@asynccontextmanager
async def mcp_client(file: ServiceFile, run: Values, child: Child | None) -> AsyncIterator[Ask]:
    from mcp import Client

    transport = _streamable_http(file, run) if file.url or child is None else _stdio(child)
    async with Client(transport, validate_tool_results=False) as client:
        _check_tools(file, await _tools(client))
        yield partial(_call_tool, file, client)


async def _tools(client: "Client") -> dict[str, dict[str, Any]]:
    schemas, cursor = dict[str, dict[str, Any]](), None
    for _ in range(1000):
        page = await client.list_tools(cursor=cursor)
        schemas |= {tool.name: tool.input_schema for tool in page.tools}
        if not (cursor := page.next_cursor):
            return schemas
    raise Broken("floods: its list of tools has no end")


def _check_tools(file: ServiceFile, schemas: dict[str, dict[str, Any]]) -> None:
    """A server may ignore a misspelt filter, and would then be accused of a leak."""
    for method, call in file.calls.items():
        if call.tool is None:
            continue
        where, given = f"{file.path.name}: [{method}]:", call.arguments or {}
        if (schema := schemas.get(call.tool)) is None:
            wrong = not_among(call.tool, schemas, "tools")
            raise Misdescribed(f"{where} the server has no tool {wrong}")
        if (known := schema.get("properties")) and not schema.get("additionalProperties"):
            for name in sorted(given.keys() - known):
                wrong = not_among(name, known, "arguments")
                raise Misdescribed(f"{where} {call.tool} has no argument {wrong}")
        for name in schema.get("required") or ():
            if name not in given:
                raise Misdescribed(f"{where} {call.tool} needs the argument {name!r:.60}")


async def _call_tool(file: ServiceFile, client: "Client", method: str, values: Values) -> Any:
    from mcp import MCPError, types

    call = file.calls[method]
    try:
        result = await client.call_tool(str(call.tool), file.fill(call.arguments or {}, values))
    except MCPError as error:
        if error.code == types.CONNECTION_CLOSED and "closed" in error.message.lower():
            raise Broken(f"closed the connection before it answered {method}") from None
        is_refusal = error.code == types.INVALID_PARAMS
        raise _error(method, f"code {error.code}", error.message, is_refusal) from None
    if result.is_error:
        said = " ".join(getattr(part, "text", "") for part in result.content)
        raise _error(method, "isError", said, True)
    return [
        part.model_dump(exclude_none=True) for part in result.content
    ], result.structured_content


@asynccontextmanager
async def _streamable_http(file: ServiceFile, run: Values) -> AsyncIterator[Any]:
    import httpx2  # the SDK's own
    from mcp.client.streamable_http import streamable_http_client

    class Bounded(httpx2.AsyncByteStream):
        def __init__(self, stream: Any) -> None:
            self._stream = stream

        def __aiter__(self) -> AsyncIterator[bytes]:
            return _bounded(aiter(self._stream))

        async def aclose(self) -> None:
            await self._stream.aclose()

    async def bound(response: httpx2.Response) -> None:
        response.stream = Bounded(response.stream)

    headers, hooks = file.fill(file.headers, run), {"response": [bound]}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None, event_hooks=hooks) as client,
        streamable_http_client(file.fill(file.url, run), http_client=client) as streams,
    ):
        yield streams


@asynccontextmanager
async def _stdio(child: Child) -> AsyncIterator[Any]:
    """The SDK's transport would start the process itself, under no lease and with no limits."""
    import anyio
    from mcp.shared.message import SessionMessage
    from mcp.types import jsonrpc_message_adapter

    loop, lines = asyncio.get_running_loop(), 0
    arrived, incoming = anyio.create_memory_object_stream[SessionMessage](_MOST_LINES)
    outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()

    def deliver(message: SessionMessage) -> None:
        with suppress(anyio.WouldBlock, anyio.BrokenResourceError, anyio.ClosedResourceError):
            arrived.send_nowait(message)

    def take(line: bytes) -> str | None:
        nonlocal lines
        if (lines := lines + 1) > _MOST_LINES:
            return f"floods: it wrote over {_MOST_LINES:,} lines that answer nothing, such as"
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            child.log(line)  # MCP forbids it, but clients let a banner pass
        else:
            with suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(deliver, SessionMessage(message))
        return None

    async def write() -> None:
        nonlocal lines
        async for one in leaving:
            line, lines = one.message.model_dump_json(by_alias=True, exclude_unset=True), 0
            await asyncio.to_thread(child.write, line.encode() + b"\n")

    child.read_lines(take)
    with arrived, incoming, outgoing, leaving:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()
