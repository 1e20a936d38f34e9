"""A loopback proxy in front of the real API server, which breaks requests on demand."""

import re
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


class ApiProxy(ThreadingHTTPServer):
    """`fault(method, path)` returns None, a status to answer with, or one of these:

    "drop" closes the connection unheard, "lose" closes it after the server has acted, and "expire" answers a
    watch as the server does for a version that it no longer has. A young cluster has all of its versions.
    """

    daemon_threads = True

    def __init__(self, connection):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda method, path: None
        self.requests, self.faults, self.open = [], [], set()
        self.upstream = connection.host
        self.pool = urllib3.PoolManager(ca_certs=connection.ca_file, retries=False, maxsize=16)

    def script(self, *faults, only=""):
        """Apply these to the next requests whose method and path match."""
        left = list(faults)
        self.fault = lambda method, path: (
            left.pop(0) if left and re.search(only, f"{method} {path}") else None
        )

    def cut(self):
        """Break the open watches and logs, as a restart of the server does."""
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        proxy, path = self.server, self.path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(f"{self.command} {path}")
        if fault := proxy.fault(self.command, path):
            proxy.faults.append(fault)
        self.close_connection = True
        if isinstance(fault, int):
            self.send_error(fault)
        if isinstance(fault, int) or fault == "drop":
            return
        if fault == "expire":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                b'{"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}\n'
            )
            return
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
        answer = proxy.pool.urlopen(
            self.command, proxy.upstream + path, body=body, headers=headers, preload_content=False
        )
        proxy.open.add(self.connection)
        with suppress(OSError, urllib3.exceptions.HTTPError):
            if fault != "lose":
                self.send_response(answer.status)
                self.send_header("Transfer-Encoding", "chunked")
                self.send_header("Connection", "close")
                self.end_headers()
                while chunk := answer.read1(1 << 16):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                self.wfile.write(b"0\r\n\r\n")
        proxy.open.discard(self.connection)
        answer.close()

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextmanager
def api_proxy(connection):
    with ApiProxy(connection) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        yield proxy
        proxy.cut()
        proxy.shutdown()
