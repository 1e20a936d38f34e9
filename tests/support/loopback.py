"""A small web server on this machine, and a proxy whose every tunnel leads to it."""

import datetime
import ipaddress
import json
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.certificate = self.connection.getpeercert() if self.server.pem else None
        self.server.requests.append(self)
        status, content, *headers = self.server.answer(self)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "Content-Type": "application/json"}.items():
            self.send_header(name, value)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_CONNECT = answer

    def log_message(self, *_):
        pass


class _Tunnel(socketserver.BaseRequestHandler):
    """Speaks HTTP's CONNECT and SOCKS 5, and keeps each greeting."""

    def handle(self):
        near, greeting = self.request, self.request.recv(4096)
        if greeting.startswith(b"\x05"):
            near.sendall(b"\x05\x00")
            greeting, welcome = near.recv(4096), b"\x05\x00\x00\x01" + bytes(6)
        else:
            while not greeting.endswith(b"\r\n\r\n"):
                greeting += near.recv(4096)
            welcome = b"HTTP/1.1 200 OK\r\n\r\n"
        self.server.requests.append(greeting)
        near.sendall(welcome)
        with suppress(OSError), socket.create_connection(self.server.target) as far:
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if ready is near else near).sendall(data)


@contextmanager
def _running(server):
    server.requests, server.daemon_threads = [], True
    server.address = "{}:{}".format(*server.server_address)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def self_signed(folder, authority=True):
    """One certificate, which is the authority's, the server's and a client's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=ada"), datetime.timedelta(days=1)
    hosts = [x509.DNSName("cluster.invalid"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.BasicConstraints(authority, None), critical=True)
        .sign(key, hashes.SHA256())
    )
    text = serialization.Encoding.PEM
    (folder / "cert").write_bytes(certificate.public_bytes(text))
    plain = serialization.NoEncryption()
    (folder / "key").write_bytes(key.private_bytes(text, serialization.PrivateFormat.PKCS8, plain))
    return SimpleNamespace(cert=folder / "cert", key=folder / "key")


def web_server(answer, pem=None):
    """`answer(request)` gives a status, bytes or a JSON value, and then any headers as pairs."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.answer, server.pem = answer, pem
    server.url = f"http{'s' if pem else ''}://127.0.0.1:{server.server_port}"
    if pem:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem.cert)
        tls.load_cert_chain(pem.cert, pem.key)
        tls.verify_mode = ssl.CERT_OPTIONAL
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    return _running(server)


def proxy_to(server):
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel)
    proxy.target = server.server_address
    return _running(proxy)
