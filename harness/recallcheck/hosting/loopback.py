"""An HTTP server on a free loopback port, for the model APIs that recallcheck stands in for."""

import json
import select
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any, Self

from recallcheck.hosting.dependencies import ASKED_PAUSE

BODY_BYTES = 64 * 1024 * 1024
_STALL_SECONDS = 10.0  # the longest that a request is held unanswered
_OUTAGES = {
    "429": (429, "rate_limit_exceeded"),
    "500": (500, "server_error"),
    "timeout": (504, "timeout"),
}
# A URL that some client has kept must not lead it to a later server.
_RECENT_PORTS = deque[int](maxlen=1000)


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = "application/json"
    headers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def error(cls, status: int, code: str, message: str) -> Self:
        """As OpenAI words one."""
        body = {"error": {"message": message, "type": code, "code": code, "param": None}}
        return cls(status, json.dumps(body).encode())

    @classmethod
    def of_an_outage(cls, how: str) -> "Response":
        """A time-out comes as a gateway's. Each asks for a short pause, to keep retries quick."""
        status, code = _OUTAGES[how]
        error = cls.error(status, code, f"{code.replace('_', ' ')}, as recallcheck staged it")
        return replace(error, headers=(("Retry-After-Ms", f"{ASKED_PAUSE * 1000:g}"),))


class Listener(ThreadingTCPServer):
    """On a free loopback port. Closing it ends its connections."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, handler: type[BaseRequestHandler]) -> None:
        for tries_left in reversed(range(20)):
            super().__init__(("127.0.0.1", 0), handler)
            if (port := self.server_address[1]) not in _RECENT_PORTS or not tries_left:
                break
            self.server_close()
        _RECENT_PORTS.append(port)
        self.port = port
        self._closed, self._connections = False, set[socket.socket]()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while not self._closed:  # `serve_forever` polls, so that each stop would have to wait
            self.handle_request()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._connections.add(request)
        return not self._closed

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def close(self) -> None:
        self._closed = True
        with suppress(OSError), socket.socket() as knock:
            knock.settimeout(1)
            knock.connect(self.server_address)
        self._thread.join(1)
        self.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class LoopbackServer(Listener):
    """`answer` gets a path and a body. With None it holds the request until its client gives up."""

    def __init__(self, answer: Callable[[str, bytes], Response | None]) -> None:
        self.answer = answer
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}"


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the client has stopped waiting
            super().handle()

    def do_POST(self) -> None:
        try:
            body = self._body()
        except ValueError:
            self.close_connection = True
            message = f"the body must state its length, which is at most {BODY_BYTES:,} bytes"
            return self._send(Response.error(413, "invalid_request", message))
        if (response := self.server.answer(self.path.partition("?")[0], body)) is not None:
            return self._send(response)
        self.close_connection = True
        select.select([self.connection], [], [], _STALL_SECONDS)  # readable once it hangs up
        return None

    do_GET = do_POST

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._read(int(self.headers.get("Content-Length", 0)), BODY_BYTES)
        body = bytearray()
        while size := int(self.rfile.readline(100).partition(b";")[0], 16):
            body += self._read(size, BODY_BYTES - len(body))
            self.rfile.readline(2)
        self.rfile.readline(2)
        return bytes(body)

    def _read(self, size: int, most: int) -> bytes:
        if not 0 <= size <= most:
            raise ValueError(size)
        return self.rfile.read(size)

    def _send(self, response: Response) -> None:
        self.send_response_only(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        for name, value in response.headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Standard error belongs to the run."""
