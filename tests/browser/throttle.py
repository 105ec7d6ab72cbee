"""A loopback proxy that can slow what a server sends."""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    target = 0
    bytes_a_second = None


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            threading.Thread(target=self._copy, args=(self.request, upstream), daemon=True).start()
            self._copy(upstream, self.request)

    def _copy(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(16384):
                if sink is self.request and (rate := self.server.bytes_a_second):
                    time.sleep(len(data) / rate)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def throttle(port):
    """The proxy has `server_address`, and `bytes_a_second` to set."""
    with _Proxy(("127.0.0.1", 0), _Relay) as proxy:
        proxy.target = port
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
