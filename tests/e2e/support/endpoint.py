"""An HTTP server that stands for a user's handler."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic
from urllib.parse import unquote

from support.events import Message
from support.file import parse_line
from support.sink import Sink
from support.waiting import TIMEOUT_S

HEADER_PREFIX = "Baton-Header-"
HANG_UP = None


@dataclass
class Request:
    path: str
    headers: HTTPMessage
    body: bytes
    peer: tuple
    time: float

    def field(self, name):
        value = self.headers[f"Baton-{name}"]
        return value and unquote(value)

    @property
    def id(self):
        return self.field("Id")

    @property
    def messages(self):
        if not self.field("Attempt"):
            return [parse_line(json.dumps(item).encode()) for item in json.loads(self.body)]
        own = {
            unquote(name.removeprefix(HEADER_PREFIX)): unquote(value)
            for name, value in self.headers.items()
            if name.startswith(HEADER_PREFIX)
        }
        return [Message(*map(self.field, ("Id", "Topic", "Key", "Type")), own, self.body)]


class Responder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        endpoint = self.server.endpoint
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, self.headers, body, self.client_address, monotonic())
        endpoint.requests.append(request)
        answer = endpoint.answer(request)
        if answer is HANG_UP:
            self.close_connection = True
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status // 100 == 2:
            endpoint.handled.append(request)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": 0}).items():
            self.send_header(name, value)
        self.end_headers()

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass


class Endpoint(Sink):
    """It refuses connections until listen(). read() gives the messages that it acknowledged.

    `answer` takes a request, and returns a status, a status and headers, or HANG_UP.
    """

    topic = "orders"

    def __init__(self):
        self.answer = lambda request: 200
        self.requests, self.handled = [], []
        self.released = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Responder, bind_and_activate=False)
        self.server.endpoint = self
        self.server.request_queue_size = socket.SOMAXCONN
        self.server.server_bind()
        self.port = self.server.server_port
        self.url = f"http://127.0.0.1:{self.port}/events"
        self.thread = threading.Thread(target=self.server.serve_forever, args=[0.02])

    def listen(self, tls=None):
        self.server.server_activate()
        if tls:
            self.server.socket = tls.wrap_socket(
                self.server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.thread.start()
        return self

    def at(self, path):
        return f"http://127.0.0.1:{self.port}/{path}"

    def hang(self, request):
        """An answer that comes only after `released` is set."""
        self.released.wait(TIMEOUT_S)
        return HANG_UP

    def read(self, path=None):
        requests = [r for r in list(self.handled) if path is None or r.path == f"/{path}"]
        return [message for request in requests for message in request.messages]

    def close(self):
        self.released.set()
        if self.thread.is_alive():
            self.server.shutdown()
        self.server.server_close()
