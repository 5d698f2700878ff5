"""Where an application delivers to: an HTTP server that notes each item in any body, and can be down."""

import gzip
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import snappy

from cluster import HOST


def item(number: int) -> str:
    return f"item-{number:06}"


def items_in(body: bytes) -> set[str]:
    """An item is one string in any of the formats, so none has to be parsed."""
    return {found.decode() for found in re.findall(rb"item-\d{6}", body)}


class Backend(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__((HOST, 0), Handler)
        self.port = self.server_address[1]
        self.url = f"http://{HOST}:{self.port}"
        self.is_down = False
        self.arrived: set[str] = set()
        # A job posts its item to /started whenever it begins.
        self.starts: Counter[str] = Counter()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Pods that are killed reset their connections."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Backend

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        elif self.headers["Content-Encoding"] == "snappy":
            body = snappy.decompress(body)
        status = 200
        if self.path == "/started":
            self.server.starts.update(items_in(body))
        elif self.server.is_down:
            status = 503
        else:
            self.server.arrived.update(items_in(body))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
