"""/metrics, /healthz and /readyz, from threads of their own, so that they answer when the loop does not."""

import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import BaseServer, ThreadingTCPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from common.http_address import listen_on
from infer_node.monitoring.health import Health
from infer_node.monitoring.metrics import NodeCollector

_MAX_CLIENTS = 16  # so that idle connections cannot use up the fds that decoders need


@contextmanager
def serve_http(address: str, health: Health) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(NodeCollector(health))
    ProcessCollector(registry=registry)
    checks = {"/healthz": health.why_unhealthy, "/readyz": health.why_unready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 2

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, generate_latest(registry), CONTENT_TYPE_LATEST)
            elif path not in checks:
                self._answer(HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n")
            elif trouble := checks[path]():
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{trouble}\n".encode())
            else:
                self._answer(HTTPStatus.OK, b"ok\n")

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds."""

        def _answer(self, status: HTTPStatus, body: bytes, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with _Server(listen_on(address), Handler) as server:
        threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, sock: socket.socket, handler: type[BaseHTTPRequestHandler]) -> None:
        BaseServer.__init__(self, sock.getsockname(), handler)  # TCPServer's would make a socket of its own
        self.socket, self._room = sock, threading.Semaphore(_MAX_CLIENTS)

    def verify_request(self, request: object, client_address: object) -> bool:
        return self._room.acquire(timeout=0.2)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._room.release()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is no news."""
        if not isinstance(sys.exception(), OSError):
            logging.exception("cannot answer an HTTP request")
