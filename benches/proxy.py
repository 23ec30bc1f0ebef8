"""An HTTP proxy on loopback that delays, throttles and cuts the requests to an object store."""

import http.client
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOST = "127.0.0.1"
BLOCK_BYTES = 1 << 20
OF_ONE_HOP = ("connection", "keep-alive", "transfer-encoding")
SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


class Fault(Enum):
    THROTTLE = auto()
    # The connection closes: before the store sees the request, once it has acted, or mid-answer.
    CUT_REQUEST = auto()
    CUT_ANSWER = auto()
    CUT_BODY = auto()


@dataclass(frozen=True)
class Answer:
    """What the proxy says in the store's place."""

    status: int
    body: bytes


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    range: str | None

    @property
    def is_listing(self) -> bool:
        return "list-type=" in self.path or "comp=list" in self.path


@dataclass
class Proxy:
    """Change `delay` and `decide` at any time. `decide` may block, to hold a request."""

    port: int = 0
    delay: float = 0
    decide: Callable[[Request], Fault | Answer | None] = lambda _: None
    requests: list[Request] = field(default_factory=list)


@contextmanager
def before(store_port: int) -> Iterator[Proxy]:
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            self.store = http.client.HTTPConnection(HOST, store_port)
            # A client may be killed at any point.
            with suppress(OSError, http.client.HTTPException):
                super().handle()
            self.store.close()

        def relay(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, self.headers.get("Range"))
            proxy.requests.append(request)
            time.sleep(proxy.delay)
            fault = proxy.decide(request)
            if fault is Fault.THROTTLE:
                fault = Answer(503, SLOW_DOWN)
            if isinstance(fault, Answer):
                self.begin(fault.status, [("Content-Length", str(len(fault.body)))])
                self.wfile.write(b"" if self.command == "HEAD" else fault.body)
                return
            self.close_connection = fault is not None
            if fault is not Fault.CUT_REQUEST:
                # The Host header is signed, so it goes on as it came.
                self.store.request(self.command, self.path, body, dict(self.headers))
                answer = self.store.getresponse()
                if fault is not Fault.CUT_ANSWER:
                    self.pass_on(answer, cut=fault is Fault.CUT_BODY)

        def pass_on(self, answer: http.client.HTTPResponse, cut: bool) -> None:
            headers = [it for it in answer.getheaders() if it[0].lower() not in OF_ONE_HOP]
            whole = answer.read() if cut or answer.length is None else b""
            if answer.getheader("Content-Length") is None:
                headers.append(("Content-Length", str(len(whole))))
            self.begin(answer.status, headers)
            self.wfile.write(whole[: len(whole) // 2] if cut else whole)
            while block := answer.read(BLOCK_BYTES):
                self.wfile.write(block)

        def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    class Server(ThreadingHTTPServer):
        request_queue_size = 512

    with Server((HOST, 0), Handler) as server:
        proxy.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
